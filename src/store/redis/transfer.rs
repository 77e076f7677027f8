//! Copy and move.

use std::sync::Arc;

use uuid::Uuid;

use super::{
    Server,
    failure::{Effect, partly_done},
    layout::Name,
    life::Life,
    script::{self, Invocation, Status},
    values::guard_args,
};
use crate::protocol::{Error, Guard, Key};

/// How long a move across slots may take, and how long the mark of one that failed stays.
const MARK_MILLIS: u64 = 86_400_000;

impl Server {
    pub(super) async fn copy(
        self: &Arc<Self>,
        from: &Key,
        to: &Key,
        remove_source: bool,
    ) -> Result<bool, Error> {
        if self.layout.bucket(from) == self.layout.bucket(to) {
            let reply = self
                .on_keys(&script::COPY, &[from, to], None, |call| call.arg(remove_source))
                .await?;
            return Ok(reply.status == Status::Yes);
        }
        // No command spans two slots. The source goes last, so that the value is never lost.
        let Some((value, remaining)) = self.load(from, false).await? else { return Ok(false) };
        let token = if remove_source { Some(self.mark_move(from, to).await?) } else { None };
        self.store(to, value.clone(), &Guard::Always, Life::exactly(remaining.lifespan())).await?;
        if let Some(token) = token {
            let (guard, expected) = guard_args(&Guard::equals(value))?;
            let args = |call: Invocation| call.arg(guard).arg(&expected[..]).arg("").arg(&token);
            self.on_keys(&script::TAKE, &[from], Some(&self.mark(from).to_vec()), args)
                .await
                .map_err(partly_done)?;
        }
        Ok(true)
    }

    /// A move removes its source only while its mark is there, and first takes away its target's.
    /// So of two opposite moves, which would each remove what the other wrote, one leaves its source.
    async fn mark_move(&self, from: &Key, to: &Key) -> Result<String, Error> {
        let token = Uuid::new_v4().simple().to_string();
        let (set, unlink) =
            (("SET", self.mark(from), &token, "PX", MARK_MILLIS), ("UNLINK", self.mark(to)));
        self.link.query::<()>(self.layout.bucket(from), set, Effect::Repeatable).await?;
        self.link.query::<()>(self.layout.bucket(to), unlink, Effect::Repeatable).await?;
        Ok(token)
    }

    fn mark<'a>(&'a self, key: &'a Key) -> Name<'a> {
        self.layout.own_key(self.layout.bucket(key), "moving:", key)
    }
}
