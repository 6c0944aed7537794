//! Shares the screen out among the panes. What a hold would let through is the last thing to lose room.

use ratatui::{layout::Rect, text::Span};

use super::Frame;
use crate::tui::{
    theme::MUTED,
    view::{Pane, View},
};

/// From this width panes have frames, and the tree stands beside the events.
pub const SIDE_BY_SIDE: u16 = 100;
/// From this width the details have a column of their own.
const WIDE: u16 = 150;
/// The share of a wide screen that the two lists take, in percent.
const LISTS: u32 = 58;
/// Below this size only one pane is shown.
const STACKED: (u16, u16) = (60, 16);

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Single,
    Stacked,
    SideBySide,
    Wide,
}

pub struct Plan {
    shape: Shape,
    is_boxed: bool,
    body: Rect,
    /// Of the body without a form or menu, so that opening one folds nothing.
    usual_height: u16,
    outer: [Rect; 4],
}

pub fn take_top(area: &mut Rect, height: u16) -> Rect {
    let top = Rect { height: height.min(area.height), ..*area };
    *area = Rect { y: top.bottom(), height: area.height - top.height, ..*area };
    top
}

pub fn take_bottom(area: &mut Rect, height: u16) -> Rect {
    let height = height.min(area.height);
    area.height -= height;
    Rect { y: area.bottom(), height, ..*area }
}

fn take_left(area: &mut Rect, percent: u32) -> Rect {
    let left = Rect { width: (u32::from(area.width) * percent / 100) as u16, ..*area };
    *area = Rect { x: left.right(), width: area.width - left.width, ..*area };
    left
}

fn small(count: usize) -> u16 {
    count.min(10_000) as u16
}

impl Plan {
    pub fn new(view: &View, screen: Rect, body: Rect) -> Self {
        let shape = match screen.width {
            _ if view.is_zoomed || screen.height < STACKED.1 || body.height < 9 => Shape::Single,
            WIDE.. => Shape::Wide,
            SIDE_BY_SIDE.. => Shape::SideBySide,
            width if width >= STACKED.0 => Shape::Stacked,
            _ => Shape::Single,
        };
        let usual_height = screen.height.saturating_sub(3);
        Self { shape, is_boxed: screen.width >= SIDE_BY_SIDE, body, usual_height, outer: [Rect::default(); 4] }
    }

    /// The lines that a pane's frame takes.
    fn edges(&self) -> u16 {
        1 + u16::from(self.is_boxed)
    }

    /// How many rows the tree can have before finished work is folded.
    pub fn room_for_tree(&self) -> usize {
        let percent = match self.shape {
            Shape::Single => 100,
            Shape::Stacked => 42,
            Shape::SideBySide => 56,
            Shape::Wide => 50,
        };
        (usize::from(self.usual_height) * percent / 100).saturating_sub(self.edges().into())
    }

    /// The most room that the details can get.
    pub fn largest_details(&self) -> Rect {
        let mut outer = self.body;
        take_left(&mut outer, if self.shape == Shape::Wide { LISTS } else { 0 });
        Frame::new(self.is_boxed, false, []).inner(outer)
    }

    /// `card` is the number of a card's lines that must be read, and of all its lines.
    pub fn place(&mut self, view: &View, card: Option<(usize, usize)>) {
        let (mut rest, edges, has_output) = (self.body, self.edges(), view.shows_output());
        let tree = small(view.outline.branches.len().clamp(3, self.room_for_tree().max(3))) + edges;
        // A card has a line for its keys.
        let card = card.map(|lines| (small(lines.0) + edges + 1, small(lines.1) + edges + 1));
        let [agents, events, details, output] = &mut self.outer;
        match self.shape {
            // Until an attached program asks a model, there is only what it prints and why nothing has come.
            _ if view.source.nodes == 0 && view.source.is_attached() && !view.is_zoomed => {
                *output = take_bottom(&mut rest, if has_output { self.body.height * 3 / 5 } else { 0 });
                *details = rest;
            }
            Shape::Single if card.is_some() && view.is_following => *details = rest,
            Shape::Single => self.outer[view.focus as usize] = rest,
            Shape::Wide => {
                let (mut left, mut right) = (take_left(&mut rest, LISTS), rest);
                let height = if has_output { right.height * 2 / 5 } else { 0 };
                *output = take_bottom(&mut right, height);
                *agents = take_top(&mut left, tree.clamp(self.body.height / 3, self.body.height * 2 / 3));
                (*events, *details) = (left, right);
            }
            Shape::SideBySide => {
                let usual = rest.height - small(self.body.height as usize * 56 / 100);
                let height = card.map_or(usual, |(needed, all)| all.min(usual).max(needed).max(usual * 3 / 4));
                *details = take_bottom(&mut rest, height.min(self.body.height - 5));
                if has_output && card.is_none() {
                    *output = *details;
                    *details = take_left(output, 52);
                }
                *agents = take_left(&mut rest, 52);
                *events = rest;
            }
            Shape::Stacked => {
                let tree = tree.min(rest.height / 2);
                let free = rest.height - tree;
                let usual = match view.focus {
                    Pane::Details | Pane::Output => free.saturating_sub(3),
                    Pane::Events => free * 45 / 100,
                    Pane::Agents => free * 62 / 100,
                };
                let height = card.map_or(usual, |(needed, all)| all.min(free.saturating_sub(4)).max(needed));
                let bottom = take_bottom(&mut rest, height.min(self.body.height - 4));
                *agents = take_top(&mut rest, tree);
                // There is room for three panes, so the output takes the place of one that is not in use.
                let (middle, last) = match view.focus {
                    Pane::Output if card.is_none() => (events, output),
                    Pane::Agents if has_output && card.is_none() && !view.has_picked() => (events, output),
                    Pane::Output => (output, details),
                    _ => (events, details),
                };
                if rest.height < 2 {
                    agents.height += rest.height;
                    rest.height = 0;
                }
                (*middle, *last) = (rest, bottom);
            }
        }
    }

    pub fn outer(&self, pane: Pane) -> Rect {
        self.outer[pane as usize]
    }

    pub fn inner(&self, pane: Pane) -> Rect {
        let inner = Frame::new(self.is_boxed, false, []).inner(self.outer(pane));
        // Lists use the margin for their cursor.
        let margin = u16::from(matches!(pane, Pane::Agents | Pane::Events) && !inner.is_empty());
        Rect { x: inner.x - margin, width: inner.width + margin, ..inner }
    }

    pub fn frame(&self, view: &View, pane: Pane) -> Frame {
        let title = [Span::styled(format!("{} ", pane as u8 + 1), MUTED), Span::raw(format!("{pane:?}"))];
        Frame::new(self.is_boxed, view.focus == pane, title)
    }
}
