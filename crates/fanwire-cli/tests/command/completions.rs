//! Shell completions.

use std::process::Command;

use crate::support::Sandbox;

#[test]
fn bash_completes_commands_flags_and_values() {
    let sandbox = Sandbox::new();
    sandbox.write("script", sandbox.run("completions bash").exits(0).text());
    let press_tab = r#"source ./script; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _fanwire "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[*]}""#;
    for (typed, offered) in [
        ("fanwire keyg", "keygen\n"),
        ("fanwire pub --max-st", "--max-stall\n"),
        ("fanwire sub --framing len", "len16 len32\n"),
        ("fanwire bench po", "pong\n"),
    ] {
        let mut bash = Command::new("bash");
        bash.args(["-c", press_tab, "bash"]).args(typed.split(' ')).current_dir(sandbox.folder());
        assert_eq!(String::from_utf8_lossy(&bash.output().unwrap().stdout), offered, "{typed}");
    }
}

#[test]
fn the_other_shells_get_the_settings_too() {
    let sandbox = Sandbox::new();
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        let script = sandbox.run(&format!("completions {shell}")).exits(0);
        assert!(script.text().contains("max-stall"), "{shell}");
    }
}

#[test]
fn an_unknown_shell_is_refused_with_the_known_ones() {
    Sandbox::new().run("completions csh").exits(2).says("bash").says("zsh");
}
