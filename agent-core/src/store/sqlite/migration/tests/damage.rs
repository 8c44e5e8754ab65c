//! Rows that cannot be read, and a host that is killed.

use std::process::{Command, Stdio};

use super::*;

/// Names the directory that a child process is to migrate.
const TO_MIGRATE: &str = "AGENT_CORE_TEST_DIRECTORY_TO_MIGRATE";

#[tokio::test]
async fn rows_that_cannot_be_read_are_set_aside_and_the_rest_is_migrated() {
    let damage = "UPDATE messages SET body = CAST(x'7bff' AS TEXT) WHERE id = 1;
                  UPDATE history SET entry = 'odd' WHERE id = 53; UPDATE ledger SET record = '[]' WHERE id = 3;
                  UPDATE state SET value = '7' WHERE key = 'draft:d-0000001'; INSERT INTO state VALUES ('', 'odd', '1')";
    let migrated = Old::copy_of("everyday").edited(damage).migrate();
    let set_aside = migrated.column("host.db", "SELECT source || ' ' || key FROM set_aside ORDER BY 1");
    let expected = [
        "format 1 history 53",
        "format 1 ledger 3",
        "format 1 state draft:d-0000001",
        "format 1 state odd",
        "messages 1",
    ];
    assert_eq!(set_aside, expected);

    let shown = migrated.shown(SHARED).await;
    assert!(["markSharedAnswer", "markToolArgument", "markAfterRewind"].iter().all(|word| shown.contains(word)));
    assert_eq!(shown.matches("toolu_33").count(), 2, "the call whose result was lost has another");
    migrated.assert_audiences("markPrivateAnswer markPostAnswer", &[BEA]);
}

#[test]
fn the_loss_of_any_one_row_puts_no_private_word_in_the_open() {
    // The direct turn that bounced has rows 33 to 38 and the seventh record. Its follow-on, which read nothing, is next.
    let rows = (32..=41).map(|id| format!("UPDATE history SET entry = 'odd' WHERE id = {id}"));
    let records = (6..=8).map(|id| format!("UPDATE ledger SET record = 'odd' WHERE id = {id}"));
    for damage in rows.chain(records).chain(["UPDATE messages SET body = '{}' WHERE id = 7".to_owned()]) {
        let migrated = Old::copy_of("everyday").edited(&damage).migrate();
        for word in ["markPrivateDraft", "toolu_21"] {
            assert!(!migrated.audiences_with(word).contains(SHARED), "{word} after {damage}");
        }
    }
}

#[cfg(unix)]
#[test]
fn the_backup_has_what_was_only_in_the_write_ahead_log_and_is_its_owners_alone() {
    use std::os::unix::fs::PermissionsExt;

    let migrated = Old::copy_of("killed-publish").migrate();
    assert_eq!(migrated.column("host.format-1.db", "SELECT key FROM state WHERE key = 'turn'").len(), 1);
    for file in ["host.format-1.db", "host.db"] {
        assert_eq!(migrated.old.0.path().join(file).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn a_migration_that_is_killed_at_any_step_is_done_again_whole() {
    if let Some(directory) = std::env::var_os(TO_MIGRATE) {
        SqliteStore::open(directory.as_ref()).unwrap();
        return;
    }
    let flood = "WITH RECURSIVE copies (number) AS (SELECT 1 UNION ALL SELECT number + 1 FROM copies WHERE number < 3000)
                 INSERT INTO messages (agent, external_id, body) SELECT agent, number, body FROM copies, messages WHERE id = 1";
    let contents = |migrated: Migrated| {
        let query = "SELECT body FROM messages UNION ALL SELECT json_remove(body, '$.stamp') FROM log
                     UNION ALL SELECT key FROM state UNION ALL SELECT record FROM turns";
        [migrated.column("host.db", query), migrated.column("host.format-1.db", "SELECT entry FROM history")]
    };
    let expected = contents(Old::copy_of("killed-publish").edited(flood).migrate());
    let this_test = std::thread::current().name().unwrap().to_owned();

    // Each step is known by the file that it leaves.
    for step in ["host.lock", "host.format-1.db.partial", "host.format-1.db", "host.db.partial"] {
        let old = Old::copy_of("killed-publish").edited(flood);
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", &this_test]).env(TO_MIGRATE, old.0.path()).stdout(Stdio::null());
        let mut child = command.spawn().unwrap();
        while !old.0.path().join(step).exists() && child.try_wait().unwrap().is_none() {
            std::thread::yield_now();
        }
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(contents(old.migrate()) == expected, "killed at {step}");
    }
}

#[test]
fn a_migration_that_fails_leaves_format_1_and_no_half_made_file() {
    let old = Old::copy_of("everyday").edited("DROP TABLE searchable");
    let refusal = SqliteStore::open(old.0.path()).err().unwrap().to_string();
    assert!(refusal.contains("left in format 1"), "{refusal}");
    assert_eq!(old.open("host.db").pragma_query_value(None, "user_version", |row| row.get(0)), Ok(1));
    assert!(!old.0.path().join("host.db.partial").exists());
}
