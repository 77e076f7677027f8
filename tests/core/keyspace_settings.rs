//! Keyspace settings, as people type them.

use std::collections::BTreeMap;

use tower_ttl::{Expiry, KeyspaceSettings};

use crate::rig::{millis, secs};

/// Reads the fields from a JSON file and from a TOML file.
fn read(fields: &[(&str, &str)]) -> [Result<KeyspaceSettings, String>; 2] {
    let lines = |line: fn(&(&str, &str)) -> String| Vec::from_iter(fields.iter().map(line));
    let json = lines(|(name, value)| format!("\"{name}\": {value}")).join(", ");
    let toml = lines(|(name, value)| format!("{name} = {value} # a comment")).join("\r\n");
    let hold = |file: BTreeMap<String, KeyspaceSettings>| file["hold"];
    [
        serde_json::from_str(&format!(r#"{{"hold": {{{json}}}}}"#)).map_err(|e| e.to_string()),
        toml::from_str(&format!("[hold]\r\n{toml}")).map_err(|e| e.to_string()),
    ]
    .map(|file| file.map(hold))
}

#[track_caller]
fn assert_reads(fields: &[(&str, &str)], expiry: Option<Expiry>) {
    let settings = expiry.map(KeyspaceSettings::new).unwrap_or_default();
    assert_eq!(read(fields), [Ok(settings), Ok(settings)], "{fields:?}");
}

#[track_caller]
fn assert_refuses(fields: &[(&str, &str)], advice: &str) {
    for result in read(fields) {
        assert!(
            result.as_ref().is_err_and(|error| error.contains(advice)),
            "{fields:?}: {result:?}"
        );
    }
}

#[test]
fn a_duration_has_many_spellings() {
    let texts = ["5400", "5400s", " 90m ", "90 min", "90 Minutes", "1h30m", "1H 30m", "1.5h"];
    let numbers = ["5400", "5400.0", "5.4e3"].map(String::from);
    for ttl in texts.map(|text| format!("{text:?}")).into_iter().chain(numbers) {
        assert_reads(&[("ttl", &ttl)], Some(secs(5400).into()));
    }
    assert_reads(&[("ttl", r#""7 days""#)], Some(secs(7 * 86_400).into()));
}

#[test]
fn milliseconds_are_exact() {
    for count in 1..2100 {
        for ttl in [format!("\"{count}ms\""), (count as f64 / 1000.0).to_string()] {
            assert_reads(&[("ttl", &ttl)], Some(millis(count).into()));
        }
    }
}

#[test]
fn minus_one_is_never() {
    for never in ["-1", "-1.0", r#""-1""#, r#""never""#, r#""Never""#] {
        assert_reads(&[("ttl", never)], Some(Expiry::Never));
        assert_reads(&[("idle", never)], Some(Expiry::Never));
    }
}

#[test]
fn with_an_idle_time_the_ttl_is_its_cap() {
    let idle = |max| Some(Expiry::Idle { idle: secs(900), max });
    assert_reads(&[("idle", "900")], idle(None));
    assert_reads(&[("idle", "900"), ("ttl", "-1")], idle(None));
    assert_reads(&[("idle", "900"), ("ttl", r#""1h""#)], idle(Some(secs(3600))));
    assert_reads(&[("idle", "-1"), ("ttl", "60")], Some(secs(60).into()));
}

#[test]
fn empty_settings_name_no_expiry() {
    assert_reads(&[], None);
}

#[test]
fn zero_and_other_negatives_are_errors() {
    for ttl in ["0", "-0.0", "-2", "-0.5", r#""0""#, r#""0s""#, r#""-60""#] {
        assert_refuses(&[("ttl", ttl)], "must be positive, or -1 for never");
        assert_refuses(&[("idle", ttl)], "invalid idle");
    }
}

#[test]
fn what_is_unclear_is_refused_with_advice() {
    for text in ["", "soon", "1,5", "1:30", "-1s", "PT15M", "NaN", "inf", "15 parsecs"] {
        assert_refuses(&[("ttl", &format!("{text:?}"))], "write seconds, a duration such as");
    }
    assert_refuses(&[("ttl", "true")], "write seconds");
    assert_refuses(&[("ttl", r#""15M""#)], "minutes or months");
    assert_refuses(&[("timeToLive", "60")], "expected `ttl` or `idle`");
}

#[test]
fn a_null_is_refused_rather_than_read_as_the_default() {
    for name in ["ttl", "idle"] {
        let [json, _] = read(&[(name, "null")]);
        assert!(json.is_err_and(|error| error.contains(&format!("invalid {name} null: write"))));
    }
}
