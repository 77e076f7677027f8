//! A six-digit code that works once, for ten minutes, and allows five attempts.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tower::Layer;
use tower_ttl::{Error, Expiry, Keyspaced, Kv, TtlLayer, store::Memory};
use uuid::Uuid;

const LIFE: Duration = Duration::from_secs(600);
const ATTEMPTS: i64 = 5;

#[derive(PartialEq, Serialize, Deserialize)]
struct Code {
    /// Names this code's counter, so that a new code has attempts of its own.
    id: String,
    digits: String,
}

impl Keyspaced for Code {
    const KEYSPACE: &str = "code";
    const TTL: Option<Expiry> = Some(Expiry::After(LIFE));
}

/// Makes a code to send to `user`, in place of any earlier one. Each code brings five more attempts,
/// so limit how often a user may ask for one.
pub async fn issue(kv: &Kv, user: &str) -> Result<String, Error> {
    let digits = format!("{:06}", Uuid::new_v4().as_u128() % 1_000_000);
    let code = Code { id: Uuid::new_v4().to_string(), digits };
    kv.keyspace::<Code>()?.set(user, &code).await?;
    Ok(code.digits)
}

/// Gives whether `guess` is the code of `user`, and uses the code up if it is.
pub async fn verify(kv: &Kv, user: &str, guess: &str) -> Result<bool, Error> {
    let codes = kv.keyspace::<Code>()?;
    let Some(code) = codes.get(user).await? else { return Ok(false) };
    // The attempt counts before it is judged, so racing guesses cannot share one. The counter starts
    // after the code, and so outlives it.
    let attempt = kv.increment(format!("attempts:{}", code.id), 1).ttl(LIFE).await?;
    if attempt.value() > ATTEMPTS || guess != code.digits {
        return Ok(false);
    }
    codes.delete(user).if_equals(&code).await
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let kv = Kv::new(TtlLayer::new(Expiry::Never).layer(Memory::new()));
    for wrong_guesses in [4, 5] {
        let code = issue(&kv, "ada").await?;
        for _ in 0..wrong_guesses {
            verify(&kv, "ada", "guess").await?;
        }
        let works = verify(&kv, "ada", &code).await?;
        println!("after {wrong_guesses} wrong guesses, the right code works: {works}");
    }
    Ok(())
}
