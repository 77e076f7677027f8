use std::time::Duration;

use tokio::time::Instant;

/// While new events wait, a member spends this many times as long on them as on repeats.
const NEW_PER_REPEAT: u32 = 9;
/// How long a member that found no repeat takes new events first.
const RECHECK: Duration = Duration::from_millis(50);

/// Chooses whether the member of a group asks first for a new event, or for one whose lease has
/// lapsed. It is public for native stores, which deliver their own events.
///
/// While both kinds wait, repeats get a tenth of the member's time. So events that keep failing,
/// however slowly, never hold up the others, and a steady flow of new events never starves a repeat.
#[derive(Debug, Default)]
pub struct RepeatPacing {
    /// Until then, new events go first.
    new_first_until: Option<Instant>,
    /// When the member was given the repeat that it is handling.
    repeat_began: Option<Instant>,
}

impl RepeatPacing {
    /// Call it when the member comes back for its next event.
    pub fn repeat_goes_first(&mut self) -> bool {
        let now = Instant::now();
        if let Some(began) = self.repeat_began.take() {
            self.new_first_until = Some(now + (now - began) * NEW_PER_REPEAT);
        }
        self.new_first_until.is_none_or(|until| until <= now)
    }

    /// Call it after each look for a repeat, with whether the member was given one.
    pub fn looked_for_repeat(&mut self, found: bool) {
        let now = Instant::now();
        if found {
            self.repeat_began = Some(now);
        } else {
            self.new_first_until = Some(now + RECHECK);
        }
    }
}
