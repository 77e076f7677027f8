//! What several services get from sharing an indexed store.

use super::{
    Checked,
    conditions::winners,
    events::expect,
    rig::{Rig, ticks},
};
use crate::{Error, Events, Kv};

cases![
    one_of_the_moves_and_takes_of_several_services_gets_the_value,
    a_service_reports_the_entries_of_one_that_has_ended,
    a_group_goes_on_in_another_service,
];

async fn one_of_the_moves_and_takes_of_several_services_gets_the_value(rig: Rig) -> Checked {
    rig.kv.set("token", "x").await?;
    let race = |_, n: usize| {
        let kv: Kv = rig.other(|layer| layer);
        async move {
            if n % 3 == 2 {
                return Ok(kv.take("token").await?.is_some());
            }
            match kv.rename("token", format!("to {n}")).await {
                Ok(()) => Ok(true),
                Err(Error::KeyNotFound { .. }) => kv.has(format!("to {n}")).await,
                Err(error) => Err(error),
            }
        }
    };
    assert_eq!(winners(&rig.kv, 12, race).await?, 1);
    rig.expect_missing("token").await
}

async fn a_service_reports_the_entries_of_one_that_has_ended(rig: Rig) -> Checked {
    let rig = rig.with_events(Events::on_startup());
    let mut events = rig.kv.expirations().await?;
    rig.other(|layer| layer).set("a", "x").ttl(ticks(4)).await?;
    rig.pass(4).await;
    expect(&mut events, &["a=x"]).await?;
    assert!(!rig.is_stored("a").await?);
    Ok(())
}

async fn a_group_goes_on_in_another_service(rig: Rig) -> Checked {
    let rig = rig.with_events(Events::on_startup());
    let mut first = rig.kv.expirations().group("workers").lease(ticks(12)).await?;
    rig.kv.set("dropped", "x").ttl(ticks(2)).await?;
    rig.kv.set("handled", "x").ttl(ticks(2)).await?;
    rig.pass(2).await;
    expect(&mut first, &["dropped=x", "handled=x"]).await?[1].ack().await?;
    drop(first);

    let rig = rig.with_events(Events::on_startup());
    let mut second = rig.kv.expirations().group("workers").lease(ticks(12)).await?;
    rig.pass(12).await;
    assert_eq!(expect(&mut second, &["dropped=x"]).await?[0].attempt(), 2);
    Ok(())
}
