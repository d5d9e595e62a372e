//! Staying in touch with the daemon: its events, its signs of life, and finding it again.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use lemon_omp_client::{Client, EventReceiver, Target};
use lemon_omp_protocol::api::params::Health;
use lemon_omp_protocol::api::{Class, Result};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use crate::panel::{Link, Overview, Panel, Updates};

/// The daemon is asked for a sign of life this often, and has as long to give it.
const PULSE: Duration = Duration::from_secs(5);
/// For what nothing announces, such as a commit on a target, or a new task that waits for another.
const BACKLOG_LIFETIME: Duration = Duration::from_secs(30);
const RECONNECT: Duration = Duration::from_secs(1);

pub async fn keep(target: Target, mut client: Client, mut events: EventReceiver, updates: Updates) {
    loop {
        tokio::select! {
            () = pass_on(&mut events, &updates) => {}
            () = follow_restarts(&client, &updates) => {}
            _ = feel_pulse(&client, &updates) => {}
            _ = expire_backlog(&updates) => {}
        }
        updates.send(|panel| {
            if panel.link == Link::Up {
                panel.link = Link::Gone;
            }
        });
        (client, events) = reconnect(&target, &updates).await;
    }
}

async fn pass_on(events: &mut EventReceiver, updates: &Updates) {
    while let Some(event) = events.recv().await {
        updates.send(|panel| panel.apply(event));
    }
}

async fn follow_restarts(client: &Client, updates: &Updates) {
    while client.until_restarted().await {
        updates.send(|panel| panel.refresh(""));
    }
}

/// A daemon that is stopped or stuck keeps its connection open, and would pass for a quiet one.
async fn feel_pulse(client: &Client, updates: &Updates) -> Infallible {
    loop {
        sleep(PULSE).await;
        let mut answer = pin!(client.call(Health {}));
        if timeout(PULSE, &mut answer).await.is_ok() {
            continue;
        }
        updates.send(|panel| panel.link = Link::Silent);
        if answer.await.is_ok() || !client.is_closed() {
            updates.send(|panel| panel.link = Link::Up);
        }
    }
}

async fn expire_backlog(updates: &Updates) -> Infallible {
    loop {
        sleep(BACKLOG_LIFETIME).await;
        updates.send(Panel::reload_backlog);
    }
}

async fn reconnect(target: &Target, updates: &Updates) -> (Client, EventReceiver) {
    loop {
        sleep(RECONNECT).await;
        let link = match connect(target, updates).await {
            Ok(Some(connected)) => return connected,
            Err(error) if error.class == Class::ControlPlaneTimeout => Link::Silent,
            Ok(None) | Err(_) => Link::Gone,
        };
        updates.send(move |panel| panel.link = link);
    }
}

async fn connect(target: &Target, updates: &Updates) -> Result<Option<(Client, EventReceiver)>> {
    let (sender, events) = mpsc::unbounded_channel();
    let Some(client) = target.connect(Some(&sender)).await? else { return Ok(None) };
    let overview = Overview::load(client.clone()).await?;
    let panels_client = client.clone();
    updates.send(|panel| {
        panel.client = panels_client;
        panel.link = Link::Up;
        panel.take_over(overview);
    });
    Ok(Some((client, events)))
}
