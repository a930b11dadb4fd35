//! Policies for topics, from the file's sections and from calls.

use fanwire_proto::TopicPolicy;

use super::*;

/// A file with these sections, each a pattern and its lines. The first begins on line 1.
fn sections(sections: &[(&str, &str)]) -> String {
    let section =
        |(pattern, lines): &(_, _)| format!("[[topic]]\npattern = {pattern:?}\n{lines}\n");
    sections.iter().map(section).collect()
}

fn value(settings: &Settings, topic: &str, name: &str) -> Option<String> {
    settings.policy_for(topic, &Policy::new()).unwrap().get(name).unwrap()
}

fn resolve(settings: &Settings, topic: &str, call: &Policy) -> Result<TopicPolicy, String> {
    let own = settings.topic_policy(topic, call).map_err(|error| error.to_string())?;
    Ok(own.unwrap_or_else(|| settings.default_topic_policy()))
}

#[test]
fn typed_methods_names_and_sections_give_the_same_policy() {
    let typed = (Policy::new().pace(Pace::Fastest).max_stall(None).retain(2000))
        .data_limit(5_000_000)
        .traffic_class(TrafficClass::Bulk)
        .paced_by(["risk engine", "audit-*"]);
    let named = Policy::NAMES.iter().fold(Policy::new(), |policy, name| {
        policy.set(&name.replace('-', "_"), typed.get(name).unwrap().unwrap()).unwrap()
    });
    let lines = "pace = \"fastest\"\nmax_stall = \"never\"\nretain = \"2k\"\n\
                 data-limit = \"5Mbit\"\ntraffic-class = \"Bulk\"\n\
                 paced-by = [\"audit-*\", \"risk engine\", \"audit-*\"]";
    let file = from_file(sections(&[("a.*", lines)])).unwrap();
    let expected = TopicPolicy {
        flow: fanwire_proto::FlowPolicy {
            pace: fanwire_proto::Pace::Fastest,
            data_limit: Some(5_000_000),
            class: fanwire_proto::TrafficClass::Bulk,
            paced_by: vec!["audit-*".into(), "risk engine".into()],
        },
        max_stall: None,
        retain: 2000,
    };
    for (settings, call) in
        [(&Settings::new(), &typed), (&Settings::new(), &named), (&file, &Policy::new())]
    {
        assert_eq!(resolve(settings, "a.b", call).as_ref(), Ok(&expected));
    }
    assert_eq!(file.topic_policy("b", &Policy::new()), Ok(None));
}

#[test]
fn a_call_wins_over_a_section_and_a_section_over_the_node_for_each_setting() {
    let file = sections(&[("a.*", "retain = 2\nmax-stall = \"2s\"")]);
    let settings = from_file(format!("pace = \"fastest\"\n{file}")).unwrap().retain(1);
    let policy = resolve(&settings, "a.b", &Policy::new().max_stall(None)).unwrap();
    let expected = (fanwire_proto::Pace::Fastest, 2, None);
    assert_eq!((policy.flow.pace, policy.retain, policy.max_stall), expected);
    assert_eq!(resolve(&settings, "b", &Policy::new()).unwrap().retain, 1);
}

#[test]
fn the_narrowest_section_wins_in_any_order() {
    let mut all = [
        ("**", "retain = 1\npace = \"source\""),
        ("a.**", "retain = 2"),
        ("a.*", "retain = 3"),
        ("a.b", "retain = 4"),
    ];
    for _ in 0..all.len() {
        all.rotate_left(1);
        let settings = from_file(sections(&all)).unwrap();
        for (topic, retain) in [("b", "1"), ("a.b.c", "2"), ("a.c", "3"), ("a.b", "4")] {
            assert_eq!(value(&settings, topic, "retain").as_deref(), Some(retain), "{topic}");
            assert_eq!(value(&settings, topic, "pace").as_deref(), Some("source"), "{topic}");
        }
    }
}

#[test]
fn sections_that_overlap_must_agree_unless_a_third_decides() {
    let (first, second) = (("a.*", "retain = 1000"), ("*.b", "retain = 2"));
    assert_eq!(
        from_file(sections(&[first, second])).unwrap_err(),
        "FILE, line 6: retain cannot be \"2\": retain is 1000 (from FILE, line 3) for \"a.*\", and \
         the topics \"a.b\" match both sections; give both one value, or add a section for \"a.b\" \
         that gives retain"
    );
    assert!(from_file(sections(&[first, second, ("a.b", "pace = \"source\"")])).is_err());
    let decided = from_file(sections(&[("a.b", "retain = 3"), first, second])).unwrap();
    assert_eq!(value(&decided, "a.b", "retain").as_deref(), Some("3"));

    for other in [("*.b", "retain = \"1k\""), ("*.b", "pace = \"source\""), ("b.*", "retain = 2")] {
        from_file(sections(&[first, other])).unwrap();
    }
    let repeated = from_file(sections(&[first, ("a.*", "retain = 2")])).unwrap_err();
    assert_says(&repeated, "line 3) in another section for \"a.*\"; remove one of the two");
}

#[test]
fn a_topics_limit_may_not_be_above_the_nodes_and_an_equal_one_adds_nothing() {
    let file = sections(&[("a", "data-limit = \"20Mbit\"")]);
    assert_says(
        &from_file(format!("data-limit = \"10Mbit\"\n{file}")).unwrap_err(),
        "FILE, line 4: data-limit cannot be \"20Mbit\": the node's data-limit is 10Mbit (from \
         FILE, line 1)",
    );

    let mut settings = from_file(file).unwrap().data_limit(10_000_000);
    assert_eq!(settings.validate(), Ok(()));
    let limit = |topic, call: Policy| resolve(&settings, topic, &call).map(|it| it.flow.data_limit);
    assert_says(&limit("a", Policy::new()).unwrap_err(), "10Mbit (from a flag or a call)");
    assert_eq!(limit("a", Policy::new().data_limit(None)), Ok(None));
    assert_eq!(limit("b", Policy::new().data_limit(10_000_000)), Ok(None));
    assert_eq!(limit("b", Policy::new().data_limit(9_000_000)), Ok(Some(9_000_000)));
    assert_eq!(limit("b", Policy::new().retain(1)), Ok(None));
}

#[test]
fn paced_by_is_refused_under_the_pace_source_unless_that_comes_from_a_place_that_wins() {
    const SOURCE: &str = "pace = \"source\"";
    const PACED: &str = "paced-by = \"risk\"";
    let paced_by = |file: &str, call: Policy| {
        let mut settings = from_file(file)?;
        settings.validate().map_err(|error| error.to_string())?;
        resolve(&settings, "a.b", &call).map(|policy| policy.flow.paced_by)
    };
    let (both, none) = (format!("{SOURCE}\n{PACED}\n"), Policy::new);
    for (file, call) in [
        (both.clone(), none()),
        (sections(&[("a.*", &both)]), none()),
        (format!("{SOURCE}\n{}", sections(&[("a.*", PACED)])), none()),
        (sections(&[("a.*", SOURCE), ("a.b", PACED)]), none()),
        (sections(&[("a.*", PACED), ("*.b", SOURCE)]), none()),
        (sections(&[("a.*", SOURCE)]), none().paced_by(["risk"])),
        (String::new(), none().pace(Pace::Source).paced_by(["risk"])),
    ] {
        let refusal = paced_by(&file, call).unwrap_err();
        assert_says(&refusal, "paced-by cannot be \"risk\": pace is source (from ");
    }
    for (file, call) in [
        (format!("{PACED}\n{}", sections(&[("a.*", SOURCE)])), none()),
        (sections(&[("a.*", PACED), ("a.b", SOURCE)]), none()),
        (sections(&[("a.b", PACED)]), none().pace(Pace::Source)),
        (SOURCE.into(), none().paced_by(["*"])),
    ] {
        assert_eq!(paced_by(&file, call), Ok(Vec::new()), "{file}");
    }
    let mut flagged = from_file(PACED).unwrap().pace(Pace::Source);
    assert_eq!(flagged.validate(), Ok(()));
    let lossless = resolve(&flagged, "a", &none().pace(Pace::Slowest)).unwrap();
    assert_eq!(lossless.flow.paced_by, ["risk"]);
}

#[test]
fn a_call_that_would_change_a_topic_is_told_where_its_value_came_from() {
    let file = format!("data-limit = \"1Mbit\"\n{}", sections(&[("a", "retain = 2")]));
    let settings = from_file(file).unwrap();
    let existing = resolve(&settings, "a", &Policy::new().pace(Pace::Fastest)).unwrap();
    let check = |call| settings.check_unchanged("a", &existing, &call).map_err(|e| e.to_string());
    assert_eq!(check(Policy::new().retain(2).data_limit(1_000_000).paced_by(["*", "a"])), Ok(()));
    for (call, said) in [
        (Policy::new().retain(3), ", line 4)"),
        (Policy::new().pace(Pace::Slowest), "fastest (from the call that first published it)"),
        (Policy::new().max_stall(None), "10s (the default)"),
        (Policy::new().max_stall(Duration::ZERO), "from 1ms to 365d"),
    ] {
        assert_says(&check(call).unwrap_err(), said);
    }
}

#[test]
fn a_section_that_cannot_be_read_is_named_with_its_line_and_the_remedy() {
    for (text, said) in [
        ("[topic]\npattern = \"a\"", "line 1: begin each topic's section with [[topic]]"),
        ("topic = [\"a\"]", "line 1: begin each topic's section with [[topic]]"),
        ("[[topics]]\npattern = \"a\"", "line 1: \"topics\" is a section, and the only sections"),
        ("\n[[topic]]\nretain = 1", "line 2: this [[topic]] has no pattern"),
        (
            "[[topic]]\npatern = \"a\"",
            "line 2: there is no setting \"patern\"; did you mean pattern?",
        ),
        ("[[topic]]\npattern = \"a*\"", "line 2: pattern cannot be \"a*\": a wildcard must be"),
        ("[[topic]]\npattern = \"a.>\"", "another system's wildcard; write \"a.**\""),
        ("[[topic]]\npattern = \"$fw.**\"", "are Fanwire's own"),
        ("[[topic]]\npattern = [\"a\"]", "line 2: pattern takes no array"),
        ("[[topic]]\nname = \"a\"", "line 2: name belongs to the node; move it above"),
        ("[[topic]]\nretian = 1", "did you mean retain?"),
        ("[[topic]]\ncolour = 1", "a topic has no setting \"colour\"; it has pace, max-stall,"),
        ("[[topic]]\npace = \"quick\"", "line 2: pace cannot be \"quick\""),
        ("[[topic]]\npaced-by = []", "it names no node"),
        ("[[topic]]\npaced-by = [1]", "each name in paced-by is a string"),
        ("[[topic]]\nmax-stall = 0.5", "it has no unit"),
        (
            "[[topic]]\npaced-by = \"a\"\npaced_by = \"a\"",
            "line 3: paced-by is already set on line 2",
        ),
        (&"[[topic]]\npattern = \"a\"\n".repeat(1025), "at most 1024"),
    ] {
        assert_says(&from_file(text).unwrap_err(), said);
    }
}
