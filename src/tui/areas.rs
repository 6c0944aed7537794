//! Where the parts of a frame are, for the keys and the mouse.

use ratatui::layout::Rect;

use super::{source::Scale, view::Pane};
use crate::event::HoldId;

#[derive(Clone, Default)]
pub struct Areas {
    pub screen: Rect,
    /// Inside each pane's frame. A page or the picker stands in for all four.
    pub panes: [Rect; 4],
    pub time: Rect,
    pub scale: Scale,
    pub card: Option<Card>,
}

impl Areas {
    pub fn of(&self, pane: Pane) -> Rect {
        self.panes[pane as usize]
    }
}

/// The card in a frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Card {
    pub hold: HoldId,
    /// The end of what it holds is on screen.
    pub is_whole: bool,
}
