//! Counts, tokens and cost that know when they are incomplete.

use crate::{
    event::{Event, Kind, Stop, Usage},
    text,
};

/// Whole numbers, so that moving a subtree takes away exactly what was added.
const PICODOLLARS: f64 = 1e12;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals {
    pub model_calls: u32,
    pub tool_calls: u32,
    pub errors: u32,
    usage: Usage,
    cost: u64,
    saved: u64,
    /// Responses with usage, and those whose usage is absent or a lower bound.
    measured: u32,
    unmeasured: u32,
    priced: u32,
    /// Responses with usage and no price.
    unpriced: u32,
}

impl Totals {
    /// What one event adds.
    pub fn of(event: &Event) -> Option<Self> {
        let none = Self::default();
        Some(match &event.kind {
            Kind::Request(_) => Self { model_calls: 1, ..none },
            Kind::Call(_) => Self { tool_calls: 1, ..none },
            Kind::Outcome(outcome) if outcome.status.is_error() => Self { errors: 1, ..none },
            Kind::Note(note) if note.error => Self { errors: 1, ..none },
            Kind::Response(response) => {
                let cost = (response.cost.unwrap_or_default() * PICODOLLARS).round() as u64;
                let is_absent = response.usage.is_none() && response.stop != Stop::Rejected;
                Self {
                    errors: response.error.is_some().into(),
                    usage: response.usage.unwrap_or_default(),
                    cost,
                    saved: if event.replayed { cost } else { 0 },
                    measured: response.usage.is_some().into(),
                    unmeasured: (is_absent || response.at_least).into(),
                    priced: response.cost.is_some().into(),
                    unpriced: (response.usage.is_some() && response.cost.is_none()).into(),
                    ..none
                }
            }
            _ => return None,
        })
    }

    fn combine(&mut self, other: &Self, small: fn(u32, u32) -> u32, large: fn(u64, u64) -> u64) {
        *self = Self {
            model_calls: small(self.model_calls, other.model_calls),
            tool_calls: small(self.tool_calls, other.tool_calls),
            errors: small(self.errors, other.errors),
            usage: self.usage.combine(other.usage, large),
            cost: large(self.cost, other.cost),
            saved: large(self.saved, other.saved),
            measured: small(self.measured, other.measured),
            unmeasured: small(self.unmeasured, other.unmeasured),
            priced: small(self.priced, other.priced),
            unpriced: small(self.unpriced, other.unpriced),
        };
    }

    pub fn add(&mut self, other: &Self) {
        self.combine(other, u32::saturating_add, u64::saturating_add);
    }

    pub fn subtract(&mut self, other: &Self) {
        self.combine(other, u32::saturating_sub, u64::saturating_sub);
    }

    /// `None` if no response reported any.
    pub fn tokens(&self) -> Option<Usage> {
        (self.measured > 0).then_some(self.usage)
    }

    /// Whether some response's usage is absent or a placeholder.
    pub fn is_lower_bound(&self) -> bool {
        self.unmeasured > 0
    }

    /// The price of [`Self::tokens`]. `None` unless all of them have one.
    pub fn cost(&self) -> Option<f64> {
        (self.priced > 0 && self.unpriced == 0).then(|| self.known_cost())
    }

    pub fn known_cost(&self) -> f64 {
        self.cost as f64 / PICODOLLARS
    }

    pub fn is_cost_complete(&self) -> bool {
        self.unmeasured == 0 && self.unpriced == 0
    }

    /// The part of the cost that was replayed, and so not paid again.
    pub fn saved(&self) -> f64 {
        self.saved as f64 / PICODOLLARS
    }

    /// `5.1k`, `≥5.1k`, `?`, or nothing before the first response.
    pub fn tokens_text(&self) -> String {
        figure(self.measured > 0, self.is_lower_bound(), || text::count(self.usage.total()))
    }

    /// `$0.12`, `≥$0.12`, `?`, or nothing before the first response.
    pub fn cost_text(&self) -> String {
        figure(self.priced > 0, !self.is_cost_complete(), || text::dollars(self.known_cost()))
    }
}

fn figure(has_known: bool, has_unknown: bool, known: impl Fn() -> String) -> String {
    match (has_known, has_unknown) {
        (true, false) => known(),
        (true, true) => format!("≥{}", known()),
        (false, true) => "?".into(),
        (false, false) => String::new(),
    }
}
