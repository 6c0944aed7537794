//! An attached program on the screen, and forks from there.

use super::*;
use crate::pty::Terminal;

#[test]
fn the_program_has_a_pane_and_each_kind_of_fork_runs_it_again() {
    let mock = Mock::start(|asked| if asked.is("French") { Answer::text("Bonjour.") } else { booker(asked) });
    let sandbox = sandbox(&mock);
    let mut terminal = Terminal::start(&sandbox, &[&["attach", "--record", "run"][..], &COMMAND].concat());
    let mut agent = Program::next(&sandbox).chat("You book.", "Book.");
    let said = agent.ask();
    agent.give(&said, &["Booked."]).ask();
    terminal.until("Result: Booked.").send("Ihello\r").until("got hello");

    terminal.decide("1gjR").until("change the result").decide("r").until("another result").send(" Twice.").decide("\r");
    let said = Program::next(&sandbox).chat("You book.", "Book.").ask();
    assert_eq!((&*said.text, said.calls.len(), mock.requests().len()), ("Result: Booked. Twice.", 0, 3));

    terminal.until("Booked. Twice.").decide("-1gjR").until("instructions").decide("i").until("You book.");
    terminal.send(" In French.").decide("\r");
    assert_eq!(Program::next(&sandbox).chat("You book.", "Book.").ask().text, "Bonjour.");
    assert_eq!(mock.requests()[3].request.instructions(), "You book. In French.");
    terminal.until("Bonjour.").decide("q").until("Quit?").decide("y").exit();

    let program = attach(&sandbox, "again", &["--replay", "last"]);
    assert_eq!((&*program.chat("You book.", "Book.").ask().text, mock.requests().len()), ("Bonjour.", 4));
}
