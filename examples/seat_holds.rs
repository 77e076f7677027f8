//! A customer holds several seats for a moment, all or none, and pays for all or none. A tag finds
//! that customer's seats, and a worker hears of each hold that lapses.
//!
//! On `Disk` or `Redis` the same code also hears of the holds that lapsed while it was down.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use tower::Layer;
use tower_ttl::{Error, Events, Expiry, Keyspaced, Kv, TtlLayer, store::Memory};

/// A customer's claim on some seats. It is stored under each of them.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    /// Tells this order from every other. A retry has the same.
    pub number: u64,
    /// Who holds the seats.
    pub customer: String,
    /// Such as `{show7}14C`. On a Redis Cluster, the braces keep the seats of one show together.
    pub seats: Vec<String>,
}

impl Keyspaced for Order {
    const KEYSPACE: &str = "hold";
    const TTL: Option<Expiry> = Some(Expiry::After(Duration::from_millis(300)));
}

/// Holds all the seats of `order` or none, and gives whether it has them. It is safe to repeat.
pub async fn hold(kv: &Kv, order: &Order) -> Result<bool, Error> {
    let holds = kv.keyspace::<Order>()?;
    let claims = order.seats.iter().map(|id| holds.set(id, order).tag(&order.customer).if_absent());
    let claim_all = kv.atomic().with_all(claims);
    if claim_all.await? {
        return Ok(true);
    }
    // An earlier try may have got them, and lost its answer.
    Ok(holds.get_many(&order.seats).await?.iter().all(|held| held.as_ref() == Some(order)))
}

/// Makes all the holds of `order` permanent or none, and gives whether it did. Charge only if it did.
/// It is safe to repeat, so let the order's number keep the charge from being made twice.
///
/// The condition matters: once a hold has lapsed, the seat's key may be another customer's.
pub async fn pay(kv: &Kv, order: &Order) -> Result<bool, Error> {
    let holds = kv.keyspace::<Order>()?;
    let sales = order.seats.iter().map(|id| holds.expire(id, Expiry::Never).if_equals(order));
    let sell_all = kv.atomic().with_all(sales);
    sell_all.await
}

/// The seats that `customer` holds or has paid for, in order.
pub async fn seats_of(kv: &Kv, customer: &str) -> Result<Vec<String>, Error> {
    let mut seats: Vec<_> = kv.keyspace::<Order>()?.tagged(customer).await?.try_collect().await?;
    seats.sort();
    Ok(seats)
}

/// An order for seats of show 7.
pub fn order(number: u64, customer: &str, seats: &[&str]) -> Order {
    let seats = seats.iter().map(|seat| format!("{{show7}}{seat}")).collect();
    Order { number, customer: customer.into(), seats }
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let events = Events::on_startup().only(["hold:"]);
    let kv = Kv::new(TtlLayer::new(Expiry::Never).events(events).layer(Memory::new()));
    let mut lapsed = kv.keyspace::<Order>()?.expirations().group("reminders").await?;

    let orders = [
        order(1, "ada", &["14C", "14D"]),
        order(2, "bob", &["14D", "14E"]),
        order(3, "bob", &["15A"]),
    ];
    for order in &orders {
        let outcome = if hold(&kv, order).await? { "holds" } else { "is too late for" };
        println!("{} {outcome} {:?}", order.customer, order.seats);
    }
    // A hold that is made permanent in time makes no event.
    println!("ada has paid: {}", pay(&kv, &orders[0]).await?);

    // A real worker loops here. An event can come twice, so handling it must be safe to repeat.
    if let Some(event) = lapsed.next().await.transpose()? {
        if let Some(order) = event.value()? {
            println!("{}'s hold on {} has lapsed", order.customer, event.id());
        }
        event.ack().await?;
    }
    for customer in ["ada", "bob"] {
        println!("{customer} has {:?}", seats_of(&kv, customer).await?);
    }
    Ok(())
}
