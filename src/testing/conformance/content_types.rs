//! Content types. A store that keeps tags keeps these too.

use super::{
    Checked,
    files::open,
    rig::{Rig, body, idle, ticks},
};
use crate::{Error, Kv};

cases![a_content_type_belongs_to_its_value, a_malformed_content_type_changes_nothing];

async fn type_of(kv: &Kv, key: &str) -> Result<Option<String>, Error> {
    Ok(open(kv, key).await?.content_type().map(str::to_owned))
}

async fn a_content_type_belongs_to_its_value(rig: Rig) -> Checked {
    let (kv, text) = (&rig.kv, "text/plain; charset=utf-8");
    for (content, is_stream) in [("words", true), ("words", false), ("42", false)] {
        match is_stream {
            true => kv.set_stream("a", body(&[content])).content_type(text).await?,
            false => kv.set("a", content).content_type(text).await?,
        }
        assert_eq!(type_of(kv, "a").await?.as_deref(), Some(text));
        kv.expire("a", idle(100, None)).await?;
        kv.copy("a", "b").await?;
        kv.expire("b", ticks(100)).await?;
        kv.rename("b", "c").await?;
        for key in ["a", "c"] {
            assert_eq!(type_of(kv, key).await?.as_deref(), Some(text), "of {content}");
            rig.expect(key, content).await?;
        }
        let typed = open(kv, "a").await?.content_tag();
        kv.set("a", content).await?;
        assert_eq!(type_of(kv, "a").await?, None);
        assert_ne!(open(kv, "a").await?.content_tag(), typed);
    }
    assert_eq!(kv.increment("c", 1).await?.value(), 43);
    assert_eq!(type_of(kv, "c").await?.as_deref(), Some(text));
    Ok(())
}

async fn a_malformed_content_type_changes_nothing(rig: Rig) -> Checked {
    rig.kv.set("a", "old").content_type(" image/png\n").await?;
    let long = format!("a/{}", "b".repeat(254));
    for bad in ["", "png", "image/", "a b/c", "a/b; c=\r\nSet-Cookie: d", "a/b; c=é", &long] {
        let set = rig.kv.set("a", "new").content_type(bad).await;
        let upload = rig.kv.set_stream("a", body(&["new"])).content_type(bad).await;
        for refused in [set, upload] {
            assert!(matches!(refused, Err(Error::InvalidContentType)), "{bad:?}");
        }
    }
    assert_eq!(type_of(&rig.kv, "a").await?.as_deref(), Some("image/png"));
    rig.expect("a", "old").await
}
