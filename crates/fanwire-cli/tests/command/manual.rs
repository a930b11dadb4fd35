//! The manual's page on faults names tests, which must exist.

use std::fs;
use std::path::Path;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn gather_sources(folder: &Path, all: &mut String) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() && !path.ends_with("target") {
            gather_sources(&path, all);
        } else if path.extension().is_some_and(|it| ["rs", "py", "java"].iter().any(|e| it == *e)) {
            *all += &fs::read_to_string(path).unwrap();
        }
    }
}

#[test]
fn every_test_that_the_page_on_faults_names_exists() {
    let mut sources = String::new();
    for folder in ["crates", "testing", "bindings/python/tests", "bindings/java/src/test"] {
        gather_sources(&Path::new(ROOT).join(folder), &mut sources);
    }
    let page = fs::read_to_string(Path::new(ROOT).join("docs/reference/faults.md")).unwrap();
    let rows = page.lines().filter(|line| line.starts_with("| ") && !line.starts_with("| Fault |"));
    let rows: Vec<_> = rows.collect();
    assert!(!rows.is_empty());
    for row in rows {
        let tests = row.trim_end_matches('|').rsplit('|').next().unwrap();
        for name in tests.split(',').map(|name| name.trim().trim_matches('`')) {
            // A function in any of the languages, or a line of `lab_tests!`.
            let forms = ["fn N(", "def N(", "void N(", "\n    N: "];
            let is_declared = |form: &&str| sources.contains(&form.replace('N', name));
            assert!(
                !name.is_empty() && forms.iter().any(is_declared),
                "no test is called {name:?}"
            );
        }
    }
}
