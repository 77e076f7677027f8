//! Committing a batch of changes, so that the failure of one is not that of the others.

use super::{
    database::Database,
    reserve::Reserve,
    transaction::{Change, Tables},
};
use crate::protocol::Error;

/// Gives a result for each change, and adds the files that may now be unused to `released`.
pub(super) fn commit(
    database: &Database,
    reserve: &mut Reserve,
    batch: &[Change],
    released: &mut Vec<u128>,
) -> Vec<Result<bool, Error>> {
    if batch.is_empty() {
        return Vec::new();
    }
    let adds = batch.iter().any(|change| matches!(change, Change::Set { .. }));
    if adds {
        reserve.refill();
    }
    let (mut results, mut next_event, mut allowance) = (Vec::new(), None, None);
    let committed = database.write(|transaction| {
        let mut tables = Tables::open(database, transaction, reserve.allowance)?;
        results = batch.iter().map(|change| tables.apply(change)).collect::<Result<_, _>>()?;
        (next_event, allowance) = (tables.next_event, tables.allowance);
        released.append(&mut tables.uses.released);
        Ok(results.iter().any(|result| matches!(result, Ok(true))))
    });
    match committed {
        Ok(()) => {
            reserve.allowance = allowance;
            if let Some(next) = next_event {
                database.head.send_modify(|head| head.next = next);
            }
            results
        }
        Err(Error::Full | Error::Damaged { .. }) if batch.len() > 1 => {
            let halves = <[_; 2]>::from(batch.split_at(batch.len() / 2));
            halves.into_iter().flat_map(|half| commit(database, reserve, half, released)).collect()
        }
        Err(Error::Full) if !adds && reserve.draw() => commit(database, reserve, batch, released),
        Err(error) => vec![Err(error); batch.len()],
    }
}
