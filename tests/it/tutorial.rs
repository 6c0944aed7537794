//! Follows docs/tutorial.md: its commands are read from the page, and its keys are pressed in a terminal.

use std::fs;

use crate::{
    pty::Terminal,
    sandbox::{Sandbox, assert_has, shipped},
};

#[test]
fn the_tutorial_finds_forks_and_fixes_the_bug() {
    let page = fs::read_to_string(shipped("docs/tutorial.md")).unwrap();
    let commands: Vec<_> = page.lines().filter_map(|line| shlex::split(line.strip_prefix("bough ")?)).collect();
    let [run, test, trials] = [0, 1, 2].map(|at| commands[at].iter().map(String::as_str).collect::<Vec<_>>());
    let quoted = |text: &'static str| {
        assert_has(&page, text);
        text
    };
    let (sandbox, scenario) =
        (Sandbox::new(), fs::read_to_string(shipped(quoted("scenarios/missing-dates.toml"))).unwrap());
    sandbox.write("trip.toml", &scenario);

    let mut terminal = Terminal::start(&sandbox, &run);
    terminal.until("a approve").until(quoted("\"tonight\"")).until("given no dates").decide("a").until("DONE");
    terminal.send(quoted("/book blue")).send("\r").until("PAST").until(quoted("\"Book Blue Bay Resort in Kannur.\""));
    terminal.send("R").until("change what is sent to booker").send("a\x7f");
    terminal.send(quoted(" for 2027-03-06 to 2027-03-08.")).send("\r");
    terminal
        .until(quoted("REPEAT"))
        .until(quoted("ran before with"))
        .until("researcher ↺")
        .until("\"2027-03-06 to 2027-03-08\"");
    terminal.decide("a").until("DONE").send("=").until("The first difference is in manager");
    terminal.send("\x1b").until("1 Agents").send("-").until("PAST");
    assert_eq!(terminal.send("q").exit(), 0);

    sandbox.run(&test).exits(1);
    let cure = format!("have the booker book it. {}", quoted("Tell the booker the dates."));
    sandbox.write("trip.toml", scenario.replace("have the booker book it.", &cure)).run(&test).exits(0);
    assert_has(&sandbox.run(&trials).exits(0).stdout, "3 of 3");
}
