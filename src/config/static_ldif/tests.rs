use super::*;

const FILE: &str = include_str!("../../../tests/lab/capacity/static.ldif");

/// As if each text were a file.
fn read(texts: &[&str]) -> Result<Vec<GlueEntry>, ConfigError> {
    let directory = tempfile::tempdir().unwrap();
    let write = |(number, text): (usize, &&str)| {
        let path = directory.path().join(format!("{number}.ldif"));
        std::fs::write(&path, text).map(|()| path).unwrap()
    };
    read_glue_entries(&texts.iter().enumerate().map(write).collect_vec())
}

#[test]
fn elements_views_and_computing_shares_are_found_with_their_queue_and_vo() {
    let entries = read(&[FILE]).unwrap();
    let found = entries.iter().map(|it| (it.glue, it.queue.as_str(), it.vo.as_deref())).collect_vec();
    let expected = [
        (Glue::One, "QUEUE", None),
        (Glue::One, "QUEUE", Some("atlas")),
        (Glue::One, "QUEUE", Some("/cms/Role=pilot")),
        (Glue::Two, "QUEUE", Some("atlas")),
    ];
    assert_eq!(found, expected);
    assert!(entries[1].dn.ends_with(",mds-vo-name=resource,o=grid"));
    assert_eq!(entries[2].dn, "GlueVOViewLocalID=zürich,o=grid");
}

#[test]
fn line_ends_case_repeats_and_the_split_into_files_do_not_matter() {
    let clean = read(&[FILE]).unwrap();
    let (first, second) = FILE.split_at(FILE.find("dn::").unwrap());
    let windows = format!("\u{feff}{}", FILE.replace("\n\n", " \n \n").replace('\n', "\r\n"));
    for texts in [&[first, second][..], &[FILE, FILE], &[&windows], &[&FILE.replace("GlueCEName:", "gluecename :")]] {
        assert_eq!(read(texts).unwrap(), clean);
    }
}

#[test]
fn a_share_of_several_vos_stands_for_its_queue() {
    let key = "GLUE2PolicyUserDomainForeignKey";
    let shared = FILE.replace(&format!("{key}: atlas"), &format!("{key}: atlas\n{key}: cms"));
    assert_eq!(read(&[&shared]).unwrap()[3].vo, None);
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let mistakes = [
        ("GlueCEName: QUEUE\n", "", "line 4: the entry has no GlueCEName"),
        ("objectClass:", "objectClass", "line 5: `objectClass GlueCE` is not `NAME: VALUE`"),
        ("Key: GlueCEUniqueID=ce", "Key: GlueCEUniqueID=se", "line 10: no GlueChunkKey names a known GlueCE"),
        ("VO:atlas", "atlas", "line 10: no GlueCEAccessControlBaseRule"),
        ("dn:: R", "dn:: !", "line 15: the value of dn is not base64"),
        ("version: 1", "o: grid", "line 2: an entry must start with `dn:`"),
    ];
    for (right, wrong, expected) in mistakes {
        let error = read(&[&FILE.replace(right, wrong)]).unwrap_err().0;
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn no_mangled_file_panics() {
    assert!(crate::model::junk::mangled(FILE, 500).filter(|text| read(&[text]).is_err()).count() > 50);
}
