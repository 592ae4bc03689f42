//! Bounds the bodies that the server holds. Room is taken before a body is read, and kept until it is answered.

use std::{sync::Arc, time::Duration};

use axum::body::{Body, BodyDataStream, HttpBody};
use futures::StreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The API server takes objects up to 3 MiB. An update carries two, and JSON escapes add to them.
const MAX_BODY: usize = 16 << 20;
/// Nearly every review is smaller than this. Such reviews have room of their own, which large ones cannot take.
const SMALL_BODY: usize = 64 << 10;
const ROOM_FOR_SMALL: usize = 8 << 20;
const ROOM_FOR_LARGE: usize = 40 << 20;
/// What a review takes however small it is.
const LEAST_ROOM: usize = 4 << 10;
/// Inside the API server's 5 s, so that the author gets our message and not a time-out.
pub(super) const DEADLINE: Duration = Duration::from_millis(4500);

/// Why a body was not read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Unread {
    NoRoom,
    TooLarge,
    Late,
}

/// A body, and the room that it holds.
pub(super) struct Received {
    pub(super) bytes: Vec<u8>,
    room: Vec<OwnedSemaphorePermit>,
}

impl Received {
    pub(super) fn is_small(&self) -> bool {
        self.bytes.len() <= SMALL_BODY
    }

    fn held(&self) -> usize {
        self.room.iter().map(OwnedSemaphorePermit::num_permits).sum()
    }
}

pub(super) struct WaitingRoom {
    small: Arc<Semaphore>,
    large: Arc<Semaphore>,
}

impl WaitingRoom {
    pub(super) fn new() -> Self {
        Self { small: Semaphore::new(ROOM_FOR_SMALL).into(), large: Semaphore::new(ROOM_FOR_LARGE).into() }
    }

    pub(super) async fn receive(&self, body: Body) -> Result<Received, Unread> {
        let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        let mut chunks = body.into_data_stream();
        let read = tokio::time::timeout(DEADLINE, self.read(&mut chunks, declared)).await.map_err(|_| Unread::Late)?;
        if read.is_err() {
            // Closing a connection with unread data resets it, and the caller would never see the answer.
            tokio::spawn(tokio::time::timeout(
                DEADLINE,
                chunks.take_while(|chunk| std::future::ready(chunk.is_ok())).count(),
            ));
        }
        read
    }

    async fn read(&self, chunks: &mut BodyDataStream, declared: usize) -> Result<Received, Unread> {
        let mut received = Received { bytes: Vec::new(), room: Vec::new() };
        self.make_room(&mut received, declared.max(LEAST_ROOM))?;
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|_| Unread::TooLarge)?;
            let needed = received.bytes.len() + chunk.len();
            // A body that does not say how long it is takes room as it grows.
            if needed > received.held() {
                self.make_room(&mut received, needed.max(MAX_BODY.min(2 * needed)))?;
            }
            received.bytes.extend_from_slice(&chunk);
        }
        Ok(received)
    }

    fn make_room(&self, received: &mut Received, size: usize) -> Result<(), Unread> {
        if size > MAX_BODY {
            return Err(Unread::TooLarge);
        }
        let room = if size <= SMALL_BODY { &self.small } else { &self.large };
        let more = Arc::clone(room).try_acquire_many_owned((size - received.held()) as u32);
        received.room.push(more.map_err(|_| Unread::NoRoom)?);
        received.bytes.reserve_exact(size - received.bytes.len());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn large_bodies_are_turned_away_when_their_room_is_full_and_small_ones_still_pass() {
        let room = WaitingRoom::new();
        let receive = |size: usize| room.receive(Body::from(vec![b' '; size]));
        let mut held = Vec::new();
        for _ in 0..20 {
            held.push(receive(2 << 20).await.unwrap());
        }

        assert_eq!(receive(SMALL_BODY + 1).await.err(), Some(Unread::NoRoom));
        assert_eq!(receive(SMALL_BODY).await.unwrap().bytes.len(), SMALL_BODY);
        held.pop();
        assert_eq!(receive(2 << 20).await.unwrap().bytes.len(), 2 << 20);
    }

    #[tokio::test]
    async fn a_body_of_unknown_length_is_bounded_too() {
        let endless = futures::stream::repeat_with(|| Ok::<_, std::io::Error>(vec![b' '; 1 << 20])).take(20);
        assert_eq!(WaitingRoom::new().receive(Body::from_stream(endless)).await.err(), Some(Unread::TooLarge));
    }
}
