//! Tells a decision from typing. No key decides what has not been on screen, and none that is part of a word.

use anyhow::{Result, ensure};

use crate::{
    event::{HoldId, Micros},
    tui::{areas::Card, keys::Action},
};

/// A letter this soon after another is part of a word.
const WORD_GAP: Micros = 250_000;
/// An approval is sent once no other letter has followed it for this long.
const SETTLE: Micros = 120_000;
/// Nobody has read a card that came up by itself less than this long ago.
const READING: Micros = 300_000;
/// Longer than the wait before a held-down key repeats, and longer than the wait between repeats.
const FIRST_REPEAT: Micros = 700_000;
const REPEAT: Micros = 100_000;
/// A hold selects itself only once the keyboard has rested this long.
const REST: Micros = 1_000_000;

#[derive(Default)]
pub struct Guard {
    last_input: Option<Micros>,
    last_letter: Option<Micros>,
    /// The key that is being handled came in a word, or is a held-down key repeating.
    is_in_word: bool,
    is_repeat: bool,
    /// When the last key was pressed if it was the approving one, and how long a repeat of it may take.
    approving_key: Option<(Micros, Micros)>,
    /// With the time of its first frame.
    card: Option<(Card, Micros)>,
    /// The hold that the operator asked to see.
    chosen: Option<HoldId>,
    approval: Option<(HoldId, Micros)>,
}

impl Guard {
    /// Notes a key or paste, and says whether it calls off an approval that had not been sent yet.
    pub fn key(&mut self, now: Micros, action: Option<Action>, is_letter: bool) -> bool {
        use Action::*;
        let within = |then: Micros, gap| now.saturating_sub(then) < gap;
        let approves = action == Some(Approve);
        self.is_in_word = self.last_letter.is_some_and(|then| within(then, WORD_GAP));
        self.is_repeat = approves && self.approving_key.is_some_and(|(then, gap)| within(then, gap));
        self.approving_key = approves.then_some((now, REPEAT));
        self.last_input = Some(now);
        // These come just before a decision when nobody is typing, so they do not begin a word.
        let is_prelude = matches!(action, Some(Approve | NextHeld | Last | Down | StepInto | StepOver | StepOut));
        if is_letter && (!is_prelude || self.is_in_word) {
            self.last_letter = Some(now);
        }
        !approves && self.approval.take().is_some()
    }

    pub fn touched(&mut self, now: Micros) {
        self.last_input = Some(now);
    }

    /// A `:` command is spelt out, so it is no accident.
    pub fn spelt_out(&mut self) {
        self.is_in_word = false;
    }

    pub fn is_resting(&self, now: Micros) -> bool {
        self.last_input.is_none_or(|then| now.saturating_sub(then) >= REST)
    }

    pub fn drew(&mut self, now: Micros, card: Option<Card>) {
        let since = self.card.filter(|(old, _)| Some(old.hold) == card.map(|card| card.hold)).map_or(now, |old| old.1);
        self.card = card.map(|card| (card, since));
    }

    pub fn choose(&mut self, hold: HoldId) {
        self.chosen = Some(hold);
    }

    /// What is on screen is about to change, so it has to be drawn again before anything is decided.
    pub fn forget_card(&mut self) {
        self.card = None;
    }

    pub fn check_not_typing(&self) -> Result<()> {
        ensure!(!self.is_in_word, "that looked like typing, so nothing was decided");
        Ok(())
    }

    /// The card that an approval of this hold would be given on.
    pub fn card(&mut self, now: Micros, hold: HoldId) -> Result<Card> {
        ensure!(!self.is_repeat, "a key that is held down counts once; pause, and press it again");
        let is_read = |since: Micros| now >= since + if self.chosen == Some(hold) { 0 } else { READING };
        let card = self.card.filter(|&(card, since)| card.hold == hold && is_read(since));
        let Some((card, _)) = card else { anyhow::bail!("that card has only just come up; read it, and press again") };
        self.approving_key = Some((now, FIRST_REPEAT));
        Ok(card)
    }

    pub fn approve(&mut self, now: Micros, hold: HoldId) {
        self.approval.get_or_insert((hold, now));
    }

    pub fn is_approving(&self) -> bool {
        self.approval.is_some()
    }

    /// The approval, once it has stood long enough.
    pub fn settled(&mut self, now: Micros) -> Option<HoldId> {
        self.approval.take_if(|(_, then)| now.saturating_sub(*then) >= SETTLE).map(|(hold, _)| hold)
    }
}
