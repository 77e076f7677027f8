use super::{Error, Key, Outcome, TargetOutcome, Value};

/// An entry that a store dropped to make room.
#[derive(Clone, Debug)]
pub struct Evicted {
    /// Its key.
    pub key: Key,
    /// What was stored, if the store still has it at hand.
    pub value: Option<Value>,
}

/// What came of a write, target by target.
#[derive(Clone, Debug)]
pub struct Outcomes {
    stage: Stage,
    details: Option<Box<Details>>,
}

/// How far the most successful target got. A byte would do, but slows each move of a response.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(usize)]
enum Stage {
    NotFound,
    Committed,
    Indexed,
}

#[derive(Clone, Debug, Default)]
struct Details {
    targets: Vec<TargetOutcome>,
    evicted: Vec<Evicted>,
}

impl Details {
    fn has_failure(&self) -> bool {
        self.targets.iter().any(|each| matches!(each.outcome, Outcome::Failed(_)))
    }
}

impl Outcomes {
    /// The outcome of a store that is its own only target: committed, or else not found.
    #[inline]
    pub fn single(committed: bool) -> Self {
        Self { stage: if committed { Stage::Committed } else { Stage::NotFound }, details: None }
    }

    /// The outcomes of several targets.
    pub fn several(targets: Vec<TargetOutcome>) -> Self {
        let committed = targets.iter().any(|each| matches!(each.outcome, Outcome::Committed));
        let details = Details { targets, evicted: Vec::new() };
        Self { details: Some(Box::new(details)), ..Self::single(committed) }
    }

    /// The outcome of a `Set` that was committed, and whose key the store will list when its value is
    /// [due](Value::due).
    #[inline]
    pub fn indexed() -> Self {
        Self { stage: Stage::Indexed, details: None }
    }

    #[inline]
    pub(crate) fn is_indexed(&self) -> bool {
        self.stage == Stage::Indexed
    }

    /// Says which entries made room for this write, so that the layer forgets them too.
    #[must_use]
    #[inline]
    pub fn evicting(mut self, evicted: Vec<Evicted>) -> Self {
        if !evicted.is_empty() {
            self.details.get_or_insert_default().evicted = evicted;
        }
        self
    }

    /// The outcome of each named target. Empty for a [`single`](Self::single) one.
    #[inline]
    pub fn targets(&self) -> &[TargetOutcome] {
        self.details.as_ref().map_or(&[], |details| &details.targets)
    }

    /// Whether any target made the change.
    ///
    /// # Errors
    ///
    /// [`Error::Partial`], if any target failed.
    #[inline]
    pub fn committed(&self) -> Result<bool, Error> {
        match &self.details {
            Some(details) if details.has_failure() => {
                Err(Error::Partial { outcomes: details.targets.clone() })
            }
            _ => Ok(self.is_committed()),
        }
    }

    #[inline]
    pub(crate) fn is_plainly_committed(&self) -> bool {
        self.details.is_none() && self.is_committed()
    }

    /// Whether any target made the change, whatever the others did.
    #[inline]
    pub fn is_committed(&self) -> bool {
        self.stage != Stage::NotFound
    }

    /// Takes out the entries that made room for the write.
    pub fn take_evicted(&mut self) -> Vec<Evicted> {
        let details = self.details.as_mut();
        details.map_or_else(Vec::new, |details| std::mem::take(&mut details.evicted))
    }
}
