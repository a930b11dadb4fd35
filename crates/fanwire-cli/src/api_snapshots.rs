//! Pins the names that scripts rely on; see `docs/reference/compatibility.md`.

use clap::{Arg, CommandFactory};
use fanwire::Settings;

fn pin(name: &str, lines: &[String]) {
    let mut pin = std::process::Command::new("../../testing/api-snapshots/pin");
    let result = pin.args([name, "printf", r"%s\n"]).args(lines).output().unwrap();
    assert!(result.status.success(), "{}", String::from_utf8_lossy(&result.stderr));
}

fn describe(arg: &Arg) -> String {
    let short = arg.get_short().map(|short| format!("-{short}"));
    let mut words: Vec<_> =
        short.into_iter().chain(arg.get_long().map(|long| format!("--{long}"))).collect();
    if arg.get_action().takes_values() {
        let choices = arg.get_possible_values();
        let choices: Vec<_> = choices.iter().map(|choice| choice.get_name()).collect();
        let value = arg.get_value_names().and_then(<[_]>::first).map_or("VALUE", AsRef::as_ref);
        words.push(if choices.is_empty() { value.into() } else { choices.join("|") });
        words.extend(arg.get_default_values().iter().map(|it| format!("={}", it.display())));
    }
    words.extend(matches!(arg.get_action(), clap::ArgAction::Append).then(|| "...".into()));
    words.extend(arg.is_required_set().then(|| "(required)".into()));
    format!("    {}", words.join(" "))
}

fn list(path: &str, command: &clap::Command, lines: &mut Vec<String>) {
    let shown = command.get_arguments().filter(|arg| !arg.is_hide_set() && arg.get_id() != "help");
    let (settings, own): (Vec<_>, Vec<_>) =
        shown.partition(|arg| arg.get_help_heading().is_some_and(|it| it.starts_with("Settings")));
    lines.push(path.into());
    lines.extend(own.into_iter().map(describe));
    let settings: Vec<_> = settings.into_iter().filter_map(Arg::get_long).collect();
    if !settings.is_empty() {
        lines.push(format!("    settings: {}", settings.join(" ")));
    }
    for sub in command.get_subcommands().filter(|it| !it.is_hide_set() && it.get_name() != "help") {
        list(&format!("{path} {}", sub.get_name()), sub, lines);
    }
}

#[test]
fn commands_and_flags_are_as_pinned() {
    let (mut command, mut lines) = (crate::Command::command(), Vec::new());
    command.build();
    list("fanwire", &command, &mut lines);
    pin("command", &lines);
}

#[test]
fn settings_and_counters_are_as_pinned() {
    let settings = (Settings::catalog().iter())
        .map(|it| format!("setting {} {} ={}", it.name, it.value_name, it.default));
    let counters = fanwire::Counters::default().iter().map(|(name, _)| format!("counter {name}"));
    let mold = fanwire_mold::Counters::default().iter();
    let mold = mold.map(|(name, _)| format!("mold counter {name}"));
    pin("names", &settings.chain(counters).chain(mold).collect::<Vec<_>>());
}
