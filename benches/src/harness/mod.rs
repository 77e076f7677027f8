//! What every suite shares: options, test data, timed threads, interleaved rounds and tables.

mod chart;
mod data;
mod options;
mod rounds;
mod table;
mod threads;

pub use self::{
    data::{Dataset, Script, Spread},
    options::{Options, at_least},
    rounds::interleaved_medians,
    table::{Comparison, Ratio},
    threads::time_on_threads,
};
