//! Ranges, content tags, conditional uploads, and downloads that outlive their value.

use super::{
    Checked,
    rig::{Rig, body, ticks},
    streams::upload_large,
};
use crate::{ByteStream, Error, Expiry, Kv};

cases![
    a_range_gives_just_its_bytes,
    a_range_past_the_end_is_an_error,
    the_content_tag_changes_with_the_content_alone,
    an_upload_takes_the_conditions_of_a_set,
    a_download_that_began_in_time_finishes,
];

pub(super) async fn open(kv: &Kv, key: &str) -> Result<ByteStream, Error> {
    Ok(kv.stream(key).await?.expect("the value was stored"))
}

async fn a_range_gives_just_its_bytes(rig: Rig) -> Checked {
    let whole = upload_large(&rig.kv, "stream", Expiry::Never).await?;
    rig.kv.set("plain", whole.slice(..100)).await?;
    let size = whole.len();
    let ranges = [0..1, 5..5, 65_535..65_537, 262_000..530_000, 524_288..524_289, size - 16..size];
    let cases = ranges.map(|range| ("stream", range, size));
    for (key, range, size) in cases.into_iter().chain([("plain", 7..99, 100)]) {
        let part = rig.kv.stream(key).range(range.start as u64..range.end as u64).await?;
        let part = part.expect("the value was stored");
        assert_eq!((part.size(), part.total_size()), (Some(range.len() as u64), Some(size as u64)));
        assert!(part.into_bytes().await? == whole[range.clone()], "{range:?} of {key}");
    }
    let tail = rig.kv.stream("stream").last(16).await?.expect("the value was stored");
    assert_eq!(tail.into_bytes().await?, whole[size - 16..]);
    Ok(())
}

async fn a_range_past_the_end_is_an_error(rig: Rig) -> Checked {
    rig.kv.set_stream("a", body(&["one", "two"])).await?;
    for (start, end) in [(7, 8), (6, 7), (0, 7), (3, 2), (0, u64::MAX)] {
        let refused = rig.kv.stream("a").range(start..end).await;
        assert!(matches!(refused, Err(Error::InvalidRange { size: 6 })), "{start}..{end}");
    }
    assert!(rig.kv.stream("a").range(..=u64::MAX).await.is_err());
    for (part, expected) in
        [(rig.kv.stream("a").range(6..), ""), (rig.kv.stream("a").last(9), "onetwo")]
    {
        assert_eq!(part.await?.expect("the value was stored").into_bytes().await?, expected);
    }
    assert!(rig.kv.stream("missing").range(1..2).await?.is_none());
    Ok(())
}

async fn the_content_tag_changes_with_the_content_alone(rig: Rig) -> Checked {
    let (other, mut seen) = (rig.other(|layer| layer), Vec::new());
    // A tier in front may hold a copy with a tag of its own, and this read passes it by.
    let tag = async |kv: &Kv| {
        let (body, _) = kv.stream_with_ttl("a").await?.expect("the value was stored");
        Ok::<_, Error>(body.content_tag().expect("it was read from a store"))
    };
    for (content, is_stream) in [("one", true), ("two", true), ("six", false), ("ten", false)] {
        match is_stream {
            true => rig.kv.set_stream("a", body(&[content])).await?,
            false => rig.kv.set("a", content).await?,
        }
        let first = tag(&rig.kv).await?;
        assert!(!seen.contains(&first));
        rig.kv.expire("a", ticks(100)).await?;
        assert_eq!(tag(&other).await?, first);
        seen.push(first);
    }
    Ok(())
}

async fn an_upload_takes_the_conditions_of_a_set(rig: Rig) -> Checked {
    let upload = |content| rig.kv.set_stream("a", body(&[content]));
    assert!(!upload("no").if_present().await?);
    assert!(upload("one").if_absent().ttl(ticks(100)).await?);
    assert!(!upload("no").if_absent().await?);
    assert!(!upload("no").if_equals("onE").await?);
    rig.expect("a", "one").await?;
    rig.expect_left("a", 100).await?;
    assert!(upload("two").if_equals("one").await?);
    assert!(upload("three").if_present().ttl(ticks(8)).await?);
    rig.expect("a", "three").await?;
    rig.pass(8).await;
    assert!(upload("four").if_absent().await?);
    rig.expect("a", "four").await
}

async fn a_download_that_began_in_time_finishes(rig: Rig) -> Checked {
    let whole = upload_large(&rig.kv, "replaced", Expiry::Never).await?;
    rig.kv.copy("replaced", "expired").await?;
    let downloads = [open(&rig.kv, "replaced").await?, open(&rig.kv, "expired").await?];
    rig.kv.set("replaced", "plain").await?;
    assert!(rig.kv.expire("expired", ticks(1)).await?);
    rig.pass(1).await;
    rig.kv.sweep().await?;
    rig.expect_missing("expired").await?;
    for download in downloads {
        assert!(download.into_bytes().await? == whole);
    }
    Ok(())
}
