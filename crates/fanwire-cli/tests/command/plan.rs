//! `fanwire plan`.

use serde_json::json;

use crate::doctor::check;
use crate::support::Sandbox;

#[test]
fn plans_give_their_results_and_fail_what_does_not_fit() {
    let sandbox = Sandbox::new();
    let plan =
        |arguments, code| sandbox.run(&format!("plan {arguments} --json")).exits(code).json();
    assert_eq!(plan("buffer --rate 100Mbit --pause 80ms", 0)["buffer_bytes"], 1_000_000);
    let full = plan("buffer --rate 1Gbit --size 32MB --receivers 10", 0);
    assert_eq!(
        (&full["delay_ns"], &full["memory_bytes"]),
        (&json!(256_000_000), &json!(320_000_000))
    );

    let way = "latency --link 100Mbit --interrupts 8000 --stage kernel=5us";
    let (fits, too_long) = (format!("{way} --budget 250us"), format!("{way} --budget 249us"));
    assert_eq!(plan(&fits, 0)["worst_ns"], 250_000);
    sandbox.run(&format!("plan {too_long}")).exits(1).says("1.00 µs over the budget");

    let groups = plan("groups 239.0.0.1 225.64.1.1 --count 2", 1);
    assert_eq!(check(&groups, "group-flooding")["status"], "fail");
    assert_eq!(groups["groups"], json!(["239.192.2.0", "239.192.2.1"]));
}
