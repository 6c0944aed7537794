use super::*;
use crate::event::*;

#[derive(Default)]
struct Builder {
    tree: Tree,
    requests: u32,
}

impl Builder {
    fn push(&mut self, run: RunId, call: Option<CallId>, kind: impl Into<Kind>) -> Row {
        let event = Event::new(kind).in_run(run).of_call(call).at(self.tree.entries.len() as u64);
        self.tree.push(Entry { event, body: BodyRef::NONE })
    }

    /// A child's call has the child's number.
    fn start(&mut self, run: RunId, agent: &str, parent: Option<RunId>) -> Row {
        let link = parent.map(|parent| {
            self.push(parent, Some(run), Call { tool: agent.into(), delegation: true, ..Call::default() });
            Link { parent, call: Some(run), ..Link::default() }
        });
        self.push(run, None, Start { agent: agent.into(), link, ..Start::default() })
    }

    fn respond(&mut self, run: RunId, response: Response) -> Row {
        self.requests += 1;
        self.push(run, None, Request { request: self.requests, ..Request::default() });
        self.push(run, None, Response { request: self.requests, ..response })
    }

    fn spend(&mut self, run: RunId, input: u64) -> Row {
        let usage = Some(Usage { input, ..Usage::default() });
        self.respond(run, Response { usage, cost: Some(0.1), window: Some(1000), ..Response::default() })
    }

    fn use_tool(&mut self, run: RunId, call: CallId, status: Status, result: &str) {
        self.push(run, Some(call), Call { tool: "look".into(), hash: Hash::of("{}"), ..Call::default() });
        self.push(run, Some(call), Outcome { status, hash: Hash::of(result), background: false });
    }

    fn end(&mut self, run: RunId, status: Status) -> Row {
        self.push(run, None, End { status })
    }

    fn findings(&self) -> Vec<(&str, usize)> {
        self.tree.findings().all().map(|finding| (finding.symptom.name(), finding.rows.len())).collect()
    }
}

fn input(totals: Totals) -> Option<u64> {
    totals.tokens().map(|usage| usage.input)
}

fn three_levels() -> Builder {
    let mut b = Builder::default();
    b.start(1, "manager", None);
    b.start(2, "researcher", Some(1));
    b.start(3, "guide", Some(2));
    b
}

#[test]
fn tokens_count_once_in_a_run_and_in_each_ancestor() {
    let mut b = three_levels();
    [(1, 1), (2, 10), (3, 100)].into_iter().for_each(|(run, tokens)| _ = b.spend(run, tokens));
    let figures: Vec<_> = b.tree.runs().map(|run| (input(run.own), input(run.subtree))).collect();
    assert_eq!(figures, [(Some(1), Some(111)), (Some(10), Some(110)), (Some(100), Some(100))]);
    assert_eq!(b.tree.totals().cost(), Some(0.3));
}

#[test]
fn unknown_usage_is_never_zero() {
    let mut b = three_levels();
    b.respond(3, Response::default());
    assert_eq!((b.tree.totals().tokens(), b.tree.totals().cost_text()), (None, "?".into()));
    b.spend(3, 5);
    assert_eq!((b.tree.totals().tokens_text(), b.tree.totals().cost_text()), ("≥5".into(), "≥$0.10".into()));
}

#[test]
fn a_corrected_link_moves_totals_and_depth_and_cannot_loop() {
    let mut b = three_levels();
    b.spend(3, 100);
    b.push(1, None, Relink { link: Some(Link { parent: 3, ..Link::default() }) });
    b.push(2, None, Relink { link: None });
    let figures: Vec<_> = b.tree.runs().map(|run| (run.depth, input(run.subtree))).collect();
    assert_eq!(figures, [(0, None), (0, Some(100)), (1, Some(100))]);

    let mut batched = Tree::default();
    batched.extend(b.tree.entries().to_vec());
    assert!(batched.runs().map(|run| run.subtree).eq(b.tree.runs().map(|run| run.subtree)));
}

#[test]
fn any_past_moment_equals_the_fold_of_its_prefix() {
    let mut b = three_levels();
    (0..150).for_each(|n| _ = b.spend(n % 2 * 2 + 1, n.into()));
    b.end(3, Status::Done);
    b.start(4, "booker", Some(1));
    let mut prefix = Tree::default();
    for entry in b.tree.entries() {
        let past = b.tree.at(prefix.push(entry.clone()));
        assert_eq!(past.totals(), *prefix.totals());
        for run in prefix.runs() {
            let (same, node) = (b.tree.run(run.id).unwrap(), Node::Run(run.id));
            assert_eq!((past.own(same), past.subtree(same)), (run.own, run.subtree));
            assert_eq!(past.status(node), prefix.now().status(node));
            let (mut then, mut folded) = (Vec::new(), Vec::new());
            past.children(same, &mut then);
            prefix.now().children(run, &mut folded);
            assert_eq!(then, folded);
        }
    }
}

#[test]
fn a_call_under_way_when_the_source_went_is_unknown() {
    let mut b = three_levels();
    b.push(3, Some(9), Call::default());
    b.push(3, Some(9), Exec::default());
    b.tree.set_abandoned(true);
    let statuses = [Node::Call(9), Node::Run(3)].map(|node| b.tree.now().status(node).unwrap());
    assert_eq!(statuses, [Status::Unknown, Status::Unfinished]);
}

#[test]
fn a_second_look_much_later_is_no_repeat_but_a_third_is() {
    let mut b = three_levels();
    let results = ["sunny", "a", "b", "c", "sunny", "d", "e", "f", "sunny"];
    for (call, result) in (10..).zip(results) {
        assert_eq!(b.findings(), []);
        b.use_tool(3, call, Status::Done, result);
    }
    assert_eq!(b.findings(), [("repeat", 1)]);
}

#[test]
fn repeats_and_identical_errors_are_grouped() {
    let mut b = three_levels();
    (10..13).for_each(|call| b.use_tool(3, call, Status::Done, "sunny"));
    b.use_tool(3, 13, Status::Done, "rain");
    b.use_tool(1, 14, Status::Failed, "down");
    b.use_tool(2, 15, Status::Failed, "down");
    b.use_tool(2, 16, Status::NoSuchTool, "no such tool");
    assert_eq!(b.findings(), [("repeat", 2), ("error", 2), ("bad_call", 1)]);
}

#[test]
fn a_failed_child_is_flagged_unless_a_retry_succeeds() {
    for (retry, expected) in [(false, vec![("ignored_failure", 1)]), (true, vec![])] {
        let mut b = three_levels();
        b.end(3, Status::Empty);
        if retry {
            b.start(4, "guide", Some(2));
            b.end(4, Status::Done);
        }
        b.spend(2, 1);
        b.end(2, Status::Done);
        assert_eq!(b.findings(), expected);
    }
}

#[test]
fn the_other_symptoms_are_flagged() {
    let mut b = three_levels();
    b.start(4, "guide", Some(3));
    assert_eq!(b.findings(), [], "recursion on a new task is no cycle");
    b.start(5, "researcher", Some(3));
    b.spend(3, 950);
    b.respond(3, Response { stop: Stop::Length, ..Response::default() });
    b.end(4, Status::Done);
    b.end(3, Status::Cancelled);
    assert_eq!(b.findings(), [("cycle", 1), ("context", 1), ("cut_off", 1), ("undelivered", 1)]);
}
