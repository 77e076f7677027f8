//! What must hold for any bytes that our parsers are given. `fuzz/` runs these under libFuzzer, and
//! the tests here run them on seeded mutations.

use bytes::Bytes;

use crate::protocol::{
    Attributes, Expiry, Labels, Lifespan, LogSettings, Staged, Terms, Timestamp, Value,
};

/// A check, with its name and inputs that are worth starting from.
pub type Target = (&'static str, fn(&[u8]), &'static [&'static [u8]]);

/// Every check.
pub const TARGETS: &[Target] = &[
    ("envelope", envelope, &[br#"{"@unikvs/ttl":1,"expiresAt":1800000000000.5,"data": [1,"a"] }"#, b"\xff@ttl\0\x01abcdefgh01234567ABCDEFGH payload", b"\xff@ttl\0\x02\0\0\0\x17\0versionsdeadline\x01\0\0\0\x01t payload"]),
    ("untyped", untyped, &[br#"{"@unikvs/ttl:ttl":{"ttl":1.5e3,"expiresAt":1800000000000},"ttl":-1}"#, br#"{"@unikvs/ttl:expiresAt":null,"expiresAt":1e300,"idle":"1h 30m"}"#]),
    ("labels", labels, &[b"\x01\0\0\0\x03tag\x03\0\0\0\x09image/png", b"text/html; charset=\"utf-8\""]),
    ("load", crate::client::fuzz_load_record, &[b"\x01\x02phaseend load id  digestdeadlinekept forold"]),
    ("tags", crate::ttl::fuzz_tag_list, &[b"\x01deadline    mark\0\0\0\x03keydeadline    mark\0\0\0\0"]),
    #[cfg(feature = "axum")]
    ("ranges", crate::web::fuzz_ranges, &[b"bytes=10-18446744073709551615\n\"tag\"\nW/\"a\", \"b\"\n*", b"bytes=-200, 5-\n\n\"a\n\n\nb\""]),
    #[cfg(feature = "idempotency")]
    ("idempotency", crate::web::fuzz_idempotency, &[
        b"{\"format\":1,\"fingerprint\":\"f\",\"state\":{\"done\":{\"status\":201,\"headers\":[[\"a\",\"b\"]],\"trailers\":[]}}}\nbody",
        br#""a \"quoted\\ key""#,
    ]),
    #[cfg(feature = "object-store")]
    ("objects", crate::store::fuzz_objects, &[b"\xff@obj\0\x01the id of a storand of a stream.its sizeobjects.", b"0123456789abcdef0123456789abcdef-12"]),
    #[cfg(feature = "postgres")]
    ("postgres", crate::store::fuzz_postgres, &[b"postgres://ada:p%40ss?@[::1]:5432,db/shop?sslmode=verify-ca&sslrootcert=a%2Fb&connect_timeout=5"]),
    #[cfg(feature = "disk")]
    ("disk", crate::store::fuzz_disk, &[b"\x02abcdefgh01234567ABCDEFGH0123456789abcdef01234567abcd", b"0123456701234567\0\0\0\x03\x01keyvalue", b"\0\0\0\x11\0versions\0\0deadli\x040123456789abcdef01234567", b"\0\x03\0\0\0\x05keyvalue\0\x04\xff\xff\xff\xffgone"]),
    #[cfg(feature = "redis")]
    ("redis", crate::store::fuzz_redis, &[
        b"*9\r\n:1\r\n:0\r\n:1800000000000\r\n:1800000001000\r\n:500\r\n:1800000009000\r\n$1\r\nx\r\n$2\r\nff\r\n:1\r\n",
        b"*2\r\n$3\r\n5-1\r\n*6\r\n$3\r\nkey\r\n$1\r\nk\r\n$8\r\ndeadline\r\n$1\r\n7\r\n$2\r\nid\r\n$1\r\ni\r\n",
    ]),
];

/// Any bytes can be opened, and any bytes round-trip as a payload with any lifespan.
fn envelope(input: &[u8]) {
    let bytes = Bytes::copy_from_slice(input);
    let (payload, found) = Value::from(bytes.clone()).open();
    assert!(payload.size() <= input.len() as u64);

    let fixed = Lifespan::until(Timestamp::from_millis(input.len() as u64));
    let any = input.last_chunk().copied().map(Lifespan::from_bytes);
    let lifespans = [Lifespan::FOREVER, fixed].into_iter().chain(any).map(Attributes::new);
    for attributes in lifespans.chain(found) {
        let stored = Value::from(bytes.clone()).with_attributes(attributes.clone());
        let (payload, opened) = Value::from(stored.into_bytes().expect("it is no stream")).open();
        let opened = opened.expect("bytes have attributes");
        assert_eq!((payload, opened.lifespan), (bytes.clone().into(), attributes.lifespan));
        assert!(opened.labels.tags().eq(attributes.labels.tags()));
    }
}

/// Any bytes can be read as labels, as a content type and as the settings of a log.
fn labels(input: &[u8]) {
    let labels = Labels::from_bytes(Bytes::copy_from_slice(input));
    let _ = (labels.check_limits(), labels.content_type());
    assert!(labels.tags().all(|tag| labels.has_tag(tag)));
    let typed = Labels::default().with_content_type(&String::from_utf8_lossy(input));
    if let (Ok(()), Some(content_type)) = (typed.check_limits(), typed.content_type()) {
        assert!(!content_type.contains(['\r', '\n', '\0']));
    }
    if let Some(settings) = LogSettings::from_bytes(input) {
        assert_eq!(LogSettings::from_bytes(&settings.to_bytes()), Some(settings));
    }
}

/// Any JSON is an expiry or an error, and a number that is not positive never means "later".
fn untyped(input: &[u8]) {
    let _ = serde_json::from_slice::<crate::KeyspaceSettings>(input);
    let Ok(json) = serde_json::from_slice::<serde_json::Value>(input) else { return };
    let now = Timestamp::from_millis(1_800_000_000_000);
    let is_over = |expiry| {
        Staged::new(Some(expiry), Expiry::Never, Terms::NEVER).lifespan(now, None).is_over(now)
    };
    let _ = Expiry::from_vars(&json).map(|expiry| expiry.map(is_over));
    for value in json.as_object().into_iter().flat_map(|vars| vars.values()).chain([&json]) {
        if let (Ok(expiry), Some(seconds)) = (Expiry::try_from(value), value.as_f64()) {
            assert_eq!(is_over(expiry), seconds <= 0.0);
        }
    }
}

#[test]
fn the_parsers_hold_on_seeded_mutations() {
    let mut rng = fastrand::Rng::with_seed(11);
    for (_, check, seeds) in TARGETS {
        for _ in 0..20_000 {
            let mut input = seeds[rng.usize(..seeds.len())].to_vec();
            for _ in 0..rng.usize(..4) {
                let (at, other) = (rng.usize(..input.len()), input[rng.usize(..input.len())]);
                match rng.u8(..4) {
                    0 => input[at] = rng.u8(..),
                    1 => input[at] = other,
                    2 => input.insert(at, other),
                    _ => _ = input.remove(at),
                }
            }
            check(&input);
        }
    }
}
