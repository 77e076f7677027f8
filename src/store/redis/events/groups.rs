//! Listing and deleting groups. Each bucket's log has every group.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures_util::future::try_join_all;

use crate::{
    protocol::{Error, GroupInfo, Key, Subscription},
    store::redis::{
        commands::{Commands, script},
        transport::partly_done,
    },
};

/// The groups that subscribe to `prefix`, or to a part of it.
pub(crate) async fn groups(commands: &Commands, prefix: &Key) -> Result<Vec<GroupInfo>, Error> {
    let lists = (0..commands.layout.buckets()).map(|bucket| {
        commands.run::<Vec<(Bytes, u64)>>(commands.invocation(&script::GROUPS, bucket, &[], 0))
    });
    let groups = add_up(try_join_all(lists).await?.into_iter().flatten());
    Ok(groups.filter(|group| group.prefix.starts_with(prefix)).collect())
}

/// Each group once, from its backlogs in the buckets.
pub(super) fn add_up(
    backlogs: impl Iterator<Item = (Bytes, u64)>,
) -> impl Iterator<Item = GroupInfo> {
    let mut totals = BTreeMap::<Bytes, u64>::new();
    for (group, backlog) in backlogs {
        *totals.entry(group).or_default() += backlog;
    }
    totals.into_iter().filter_map(|(group, backlog)| GroupInfo::from_group_key(&group, backlog))
}

/// Removes the group that `subscription` would join, and gives whether it existed.
pub(crate) async fn delete_group(
    commands: &Commands,
    subscription: &Subscription,
) -> Result<bool, Error> {
    let Some(group) = subscription.group_key() else { return Ok(false) };
    let deletes = (0..commands.layout.buckets()).map(|bucket| delete_in(commands, bucket, &group));
    Ok(try_join_all(deletes).await.map_err(partly_done)?.contains(&true))
}

async fn delete_in(commands: &Commands, bucket: usize, group: &Key) -> Result<bool, Error> {
    loop {
        let call = commands.invocation(&script::DELETE_GROUP, bucket, &[], 0).arg(group.as_bytes());
        if let (existed, false) = commands.run::<(bool, bool)>(call).await? {
            return Ok(existed);
        }
    }
}
