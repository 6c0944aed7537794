//! Which runs and calls the printed tree lists, and the lines that lead to them.

use super::words;
use crate::{
    event::Status,
    tree::{CallNode, Node, RunNode, Tree},
};

/// A run with more calls than this lists its first failures, and the rest as one line.
const MOST_CALLS: usize = 10;
const MOST_FAILURES: usize = 3;
/// Deeper runs show their depth as a number.
const DEEPEST_INDENT: usize = 8;

pub enum Branch<'a> {
    Run(&'a RunNode),
    Call(&'a CallNode),
    /// Calls that are only counted.
    Folded(Vec<&'a CallNode>),
}

/// Each branch with its guides, from top to bottom. With `all`, nothing is folded.
pub fn outline(tree: &Tree, all: bool) -> impl Iterator<Item = (String, Branch<'_>)> {
    let mut pending: Vec<_> = tree.roots().map(|root| (Branch::Run(root), 0, true)).collect();
    pending.reverse();
    // For each level above, whether a later sibling still needs the line down to it.
    let mut continues: Vec<bool> = Vec::new();
    std::iter::from_fn(move || {
        let (branch, depth, is_last) = pending.pop()?;
        continues.truncate(depth);
        let above = continues.iter().skip(1).take(DEEPEST_INDENT - 1);
        let mut guides: String = above.map(|&continues| if continues { "│ " } else { "  " }).collect();
        match depth {
            0 => {}
            1..=DEEPEST_INDENT => guides += if is_last { "└ " } else { "├ " },
            _ => guides += &format!("  [{depth}] "),
        }
        continues.push(!is_last);
        if let Branch::Run(run) = branch {
            let branches = branches(tree, run, all).into_iter().rev().enumerate();
            pending.extend(branches.map(|(from_end, branch)| (branch, depth + 1, from_end == 0)));
        }
        Some((guides, branch))
    })
}

fn branches<'a>(tree: &'a Tree, run: &RunNode, all: bool) -> Vec<Branch<'a>> {
    let mut nodes = Vec::new();
    tree.now().children(run, &mut nodes);
    let calls = nodes.iter().filter(|node| matches!(node, Node::Call(_))).count();
    let folds = !all && calls > MOST_CALLS;
    let (mut branches, mut folded, mut failures) = (Vec::new(), Vec::new(), 0);
    for node in nodes {
        match node {
            Node::Run(run) => branches.extend(tree.run(run).map(Branch::Run)),
            Node::Call(call) => {
                let status = words::status(tree, node);
                failures += usize::from(status.is_error());
                if folds && (status == Status::Done || (status.is_error() && failures > MOST_FAILURES)) {
                    folded.extend(tree.call(call));
                } else {
                    branches.extend(tree.call(call).map(Branch::Call));
                }
            }
        }
    }
    branches.extend((!folded.is_empty()).then_some(Branch::Folded(folded)));
    branches
}
