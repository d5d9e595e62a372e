use std::path::Path;
use std::time::Duration;

use super::rooms::{Measurement, Rooms};
use crate::host::room::Room;

#[tokio::test(start_paused = true)]
async fn a_disk_is_asked_once_at_a_time_and_one_that_hangs_is_given_up_on() {
    let mut rooms = Rooms::default();
    let disk = Path::new("/disk");
    assert!(matches!(rooms.look_up(disk), Measurement::Needed));
    assert!(matches!(rooms.look_up(disk), Measurement::UnderWay));
    tokio::time::advance(Duration::from_secs(2)).await;
    assert!(matches!(rooms.look_up(disk), Measurement::Overdue));

    rooms.record(disk.to_owned(), Room::default());
    assert!(matches!(rooms.look_up(disk), Measurement::Fresh(_)));
    tokio::time::advance(Duration::from_secs(2)).await;
    assert!(matches!(rooms.look_up(disk), Measurement::Needed));
}
