//! The application's calls for live objects. `wall` is always the time since 1970.

use std::time::Duration;

use fanwire_proto::{Node, Time};

use super::{Services, check_size, max_data};
use crate::base::error::ServiceError;
use crate::map::{Change, WatchId};
use crate::objects::{BindOptions, LocalReplica, ObjectId, ObjectState};

impl Services {
    /// Makes the node a member of an object. `state` is taken only if the node is not a member
    /// already, so that the caller decides where an unused state is dropped.
    pub fn bind(
        &mut self,
        (real, wall): (Time, Duration),
        node: &mut Node,
        name: &str,
        options: BindOptions,
        state: &mut Option<ObjectState>,
    ) -> Result<ObjectId, ServiceError> {
        let now = self.begin_call(real)?;
        self.direct.open_inbox(node)?;
        if let Some(ObjectState::Map(map)) = state {
            map.clock.observe_wall(now, wall);
        }
        let object = self.objects.bind(real, now, node, name, options, state);
        self.end_call(object)
    }

    /// Undoes one `bind`. After the last, it returns the state for the caller to drop, unless the
    /// state is a map that must still be handed over.
    pub fn unbind(&mut self, node: &mut Node, object: ObjectId) -> Option<ObjectState> {
        self.dirty = true;
        self.objects.unbind(node, object)
    }

    /// Fails if the member has left its object.
    pub fn replica(&self, object: ObjectId) -> Result<&LocalReplica, ServiceError> {
        let replica = self.objects.get(object)?;
        replica.check().map(|()| replica)
    }

    /// Publishes an update, and applies it here.
    pub fn update(
        &mut self,
        real: Time,
        node: &mut Node,
        object: ObjectId,
        update: &[u8],
    ) -> Result<(), ServiceError> {
        let now = self.begin_call(real)?;
        check_size(update, node)?;
        let written = self.objects.get_mut(object)?.write(now, node, update);
        self.dirty |= written != Err(ServiceError::Busy);
        written
    }

    /// Sets a key of a map, or with no value removes it.
    pub fn write_map(
        &mut self,
        (real, wall): (Time, Duration),
        node: &mut Node,
        object: ObjectId,
        (key, value): (&[u8], Option<&[u8]>),
    ) -> Result<(), ServiceError> {
        self.replica(object)?;
        let now = self.begin_call(real)?;
        let map = self.objects.map_mut(object).ok_or(ServiceError::Closed)?;
        map.clock.observe_wall(now, wall);
        let update = map.encode_write(now, key, value, max_data(node))?;
        self.update(real, node, object, &update)
    }

    /// Starts to watch a map, beginning with its present entries.
    pub fn watch(&mut self, object: ObjectId) -> Option<WatchId> {
        Some(self.objects.map_mut(object)?.watches.open())
    }

    pub fn has_change(&self, object: ObjectId, watch: WatchId) -> Result<bool, ServiceError> {
        Ok(self.replica(object)?.map().is_some_and(|map| map.watches.has_change(watch)))
    }

    pub fn next_change(
        &mut self,
        object: ObjectId,
        watch: WatchId,
    ) -> Result<Option<Change>, ServiceError> {
        self.replica(object)?;
        self.objects.map_mut(object).map_or(Ok(None), |map| map.next_change(watch))
    }

    pub fn unwatch(&mut self, object: ObjectId, watch: WatchId) {
        if let Some(map) = self.objects.map_mut(object) {
            map.watches.close(watch);
        }
    }
}
