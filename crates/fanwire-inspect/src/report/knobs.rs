//! Kernel settings, as from `sysctl -a`, `grep . /proc/sys/...` or a `cat` of one file.

use super::Taken;
use super::text::command;
use crate::evidence::Evidence;
use crate::judge;

#[derive(Debug, Default)]
pub(super) struct Reader {
    /// The file that the line before showed being printed.
    printed: Option<String>,
}

impl Reader {
    pub fn read(&mut self, line: &str, evidence: &mut Evidence) -> Taken {
        let printed = self.printed.take();
        if let Some([path]) = command(line, "cat").as_deref() {
            self.printed = Some((*path).into());
            return Taken::No;
        }
        let knob = if let Some((name, value)) = line.split_once('=') {
            // `sysctl` swaps dots and slashes.
            let parts: Vec<_> = name.trim().split('.').map(|part| part.replace('/', ".")).collect();
            Some((format!("/proc/sys/{}", parts.join("/")), value.trim()))
        } else if let Some((path, value)) = line.split_once(':') {
            Some((path.into(), value.trim()))
        } else {
            printed.filter(|_| !line.contains([' ', '$', '#'])).map(|path| (path, line))
        };
        let knob = knob.filter(|(path, _)| judge::looks_at(path));
        knob.map(|(path, value)| drop(evidence.knobs.insert(path, value.into()))).into()
    }
}
