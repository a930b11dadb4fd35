//! `--metrics`, checked by Prometheus's own tool.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use crate::support::{Finished, Launch, Process, Sandbox, eventually};

/// The first page of a process's metrics that has all of `wanted`.
fn scrape(process: &Process, wanted: &[&str]) -> String {
    process.stderr.wait_for("/metrics\n");
    let said = String::from_utf8(process.stderr.so_far()).unwrap();
    let address = said.split('/').nth(2).unwrap();
    let mut response = String::new();
    eventually("the series are there", || {
        let mut server = TcpStream::connect(address).unwrap();
        server.write_all(b"GET /metrics HTTP/1.1\r\n\r\n").unwrap();
        response.clear();
        server.read_to_string(&mut response).unwrap();
        wanted.iter().all(|text| response.contains(text))
    });
    response.split_once("\r\n\r\n").unwrap().1.into()
}

fn promtool(page: String) -> Finished {
    let mut promtool = Launch::new(Command::new("promtool")).arg("check").arg("metrics").start();
    promtool.feed(page);
    promtool.close_input().finish()
}

#[test]
#[ignore = "needs promtool"]
fn metrics_pass_promtool_whatever_the_names() {
    let sandbox = Sandbox::new();
    let _subscriber = sandbox.sub("**");
    let publisher = sandbox.fanwire("pub a\"}\\{\u{202e}é --metrics 127.0.0.1:0").start();
    let page = scrape(&publisher, &["fanwire_subscriber_info{", "{topic="]);
    assert!(!promtool(page.replace("a\\\"", "a\"")).status.success(), "promtool takes anything");
    assert_eq!(promtool(page).exits(0).stderr, "");
}

#[test]
#[ignore = "needs promtool"]
fn metrics_pass_promtool_for_moldudp64() {
    let sandbox = Sandbox::new();
    let mut publisher =
        sandbox.fanwire("mold pub --group 239.9.9.9:9900 --metrics 127.0.0.1:0").start();
    publisher.feed("one\ntwo\n");
    let page = scrape(&publisher, &["\nfanwire_mold_messages_published_total 2\n"]);
    assert_eq!(promtool(page).exits(0).stderr, "");
}
