//! Seats are held for a moment while a customer pays. A worker hears of each hold that lapses, with
//! its value, and takes the seat out of that customer's basket.
//!
//! On `Disk` or `Redis` the same code also hears of the holds that lapsed while it was down.

use std::time::Duration;

use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use tower::Layer;
use tower_ttl::{Error, Events, Expiry, Keyspace, Keyspaced, Kv, TtlLayer, store::Memory};

/// A customer's claim on a seat.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    /// Who holds the seat.
    pub customer: String,
    /// Tells this hold from a later one of the same seat.
    pub number: u64,
}

impl Keyspaced for Hold {
    const KEYSPACE: &str = "hold";
    const TTL: Option<Expiry> = Some(Expiry::After(Duration::from_millis(300)));
}

/// Makes `hold` permanent, and gives whether it was still live. Charge only if it was.
///
/// The condition matters: once a hold has lapsed, the seat's key may be another customer's.
pub async fn pay(holds: &Keyspace<Hold>, seat: &str, hold: &Hold) -> Result<bool, Error> {
    holds.expire(seat, Expiry::Never).if_equals(hold).await
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let kv =
        Kv::new(TtlLayer::new(Expiry::Never).events(Events::on_startup()).layer(Memory::new()));
    let holds = kv.keyspace::<Hold>()?;
    // The index: `customer/seat`, to the number of the hold.
    let baskets = kv.keyspace_named::<u64>("basket")?;
    let mut lapsed = holds.expirations().group("release-seats").await?;

    for (number, (customer, seat)) in (1..).zip([("ada", "14C"), ("bob", "14C"), ("bob", "15A")]) {
        if holds.set(seat, &Hold { customer: customer.into(), number }).if_absent().await? {
            baskets.set(format!("{customer}/{seat}"), &number).await?;
            println!("{customer} holds {seat}");
        } else {
            println!("{customer} is too late for {seat}");
        }
    }
    // A hold that is made permanent in time makes no event.
    if pay(&holds, "14C", &Hold { customer: "ada".into(), number: 1 }).await? {
        println!("ada has paid for 14C");
    }

    // A real worker loops here. An event can come twice, so handling it must be safe to repeat.
    if let Some(event) = lapsed.next().await.transpose()? {
        if let Some(hold) = event.value()? {
            baskets
                .delete(format!("{}/{}", hold.customer, event.id()))
                .if_equals(&hold.number)
                .await?;
            println!("{}'s hold on {} has lapsed", hold.customer, event.id());
        }
        event.ack().await?;
    }
    let left: Vec<_> = baskets.keys("").await?.collect().await;
    println!("in baskets: {:?}", left.into_iter().collect::<Result<Vec<_>, _>>()?);
    Ok(())
}
