//! The wheel scrolls, a click selects, and the time bar can be dragged. None of them decides anything.

use anyhow::Result;
use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::{Position, Rect};

use super::App;
use crate::tui::view::Pane;

const WHEEL: isize = 3;

impl App {
    pub(super) fn mouse(&mut self, mouse: MouseEvent) {
        self.guard.touched(self.now);
        let at = Position::new(mouse.column, mouse.row);
        let panes = [Pane::Agents, Pane::Events, Pane::Details, Pane::Output];
        let pane = panes.into_iter().find(|&pane| self.areas.of(pane).contains(at));
        _ = match (mouse.kind, pane) {
            _ if self.overlay.is_some() => Ok(()),
            (MouseEventKind::ScrollDown, Some(pane)) => self.scroll(pane, WHEEL),
            (MouseEventKind::ScrollUp, Some(pane)) => self.scroll(pane, -WHEEL),
            (MouseEventKind::Down(MouseButton::Left), Some(pane)) => self.click(pane, at, self.areas.of(pane)),
            (MouseEventKind::Down(MouseButton::Left), None) if at.y == self.areas.time.y => self.seek(at.x),
            (MouseEventKind::Drag(MouseButton::Left), _) if self.is_dragging => self.seek(at.x),
            _ => {
                self.is_dragging = false;
                Ok(())
            }
        };
    }

    fn click(&mut self, pane: Pane, at: Position, area: Rect) -> Result<()> {
        let line = usize::from(at.y - area.y);
        match (&mut self.page, &mut self.picker) {
            (Some(page), _) => page.reading.point(line),
            (_, Some(picker)) => picker.at = (picker.top + line).min(picker.entries().len().max(1) - 1),
            _ => {
                let view = self.view()?;
                view.set_focus(pane);
                let (branch, event) = (view.outline.top + line, view.story.rows.get(view.events_top + line).copied());
                let clicked = view.outline.branches.get(branch).map(|branch| (branch.item, branch.is_open));
                match (pane, clicked, event) {
                    (Pane::Agents, Some((item, Some(is_open))), _)
                        if view.has_picked() && view.item() == Some(item) =>
                    {
                        view.fold(!is_open);
                    }
                    (Pane::Agents, Some(_), _) => view.pick_branch(branch),
                    (Pane::Events, _, Some(row)) => view.go_to(row),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// Moves the time cursor to a column of the time bar.
    fn seek(&mut self, column: u16) -> Result<()> {
        let (bar, scale) = (self.areas.time, self.areas.scale.clone());
        anyhow::ensure!(bar.width > 0, "there is no time bar");
        self.is_dragging = true;
        let view = self.view()?;
        let row =
            view.source.timeline.row_at(scale.time(usize::from(column.saturating_sub(bar.x)) + 1, bar.width.into()));
        view.story.rows.get(view.story.position(row)).copied().into_iter().for_each(|row| view.go_to(row));
        Ok(())
    }
}
