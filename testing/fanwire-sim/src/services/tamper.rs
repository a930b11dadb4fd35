//! Lets a test change what the services give an application, to show that the checks can fail.

use std::fmt;

/// Stands between the services and the checks of one kind of event.
pub struct Tamperer<T>(Box<dyn FnMut(T) -> Vec<T>>);

impl<T> Tamperer<T> {
    /// `tamper` is given each event, and returns those that the application gets in its place.
    pub fn set(&mut self, tamper: impl FnMut(T) -> Vec<T> + 'static) {
        self.0 = Box::new(tamper);
    }

    pub(crate) fn apply(&mut self, event: T) -> Vec<T> {
        (self.0)(event)
    }
}

impl<T> Default for Tamperer<T> {
    fn default() -> Self {
        Self(Box::new(|event| vec![event]))
    }
}

impl<T> fmt::Debug for Tamperer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Tamperer")
    }
}
