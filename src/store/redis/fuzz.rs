use redis::FromRedisValue;

use super::{
    commands::reply::Reply,
    events::log::{Fields, Position, event},
    layout::Layout,
};

/// Any reply decodes or is an error, and any key comes back out of its value key.
pub(crate) fn check(input: &[u8]) {
    let layout = Layout::single("a*:").expect("a good prefix");
    assert!(layout.user_key(&layout.value_key(0, input).to_vec()).is_some_and(|key| key == input));
    assert_eq!(layout.user_key(&layout.own_key(0, "shadow:", input).to_vec()), None);

    let Ok(value) = redis::parse_redis_value(input) else { return };
    if let Ok(reply) = Reply::from_redis_value_ref(&value) {
        assert_eq!(reply.remaining.left().is_some(), reply.remaining.expires_at().is_some());
    }
    if let Ok((_, fields)) = <(Position, Fields)>::from_redis_value(value) {
        let _ = event(fields).map(|event| event.expires_at());
    }
}
