//! Reads what is stored, decides what to do, and commits that, all under the key locks.
//!
//! | File | Job |
//! |---|---|
//! | `state` | The [`Engine`], and the parts that it holds |
//! | `run`, `read` | The one retry loop, and its first half |
//! | `mutation` | What each operation does, as a pure function on a draft |
//! | `draft` | The entries that an operation has read, and its changes to them |
//! | `plain`, `indexed`, `native` | How each kind of store is read, and how it takes a commit |
//! | `sequence` | A commit as guarded writes of one key each, for a store that has no commit |
//! | `unlocked` | Reads that need no lock |
//! | `single` | A mutation that takes one `Get` and one guarded write |
//! | `evicted` | Entries that the store dropped to make room |
//! | `tag_lists` | The tag index of a plain store that has none |
//! | `marks` | Expired entries that could not be removed |
//! | `write_budget` | How many bytes of writes an indexed store may have unanswered |
//! | `handle` | Calling the store |

mod draft;
mod evicted;
mod handle;
mod indexed;
mod marks;
mod mutation;
mod native;
mod plain;
mod read;
mod run;
mod sequence;
mod single;
mod state;
pub(super) mod tag_lists;
mod unlocked;
mod write_budget;

pub(super) use self::{
    handle::outcomes_of,
    mutation::{Action, Mutation, Read, Write},
    run::Reclaimed,
    single::Decision,
    state::Engine,
};
