//! gridtide's marked block in the head's hosts file. Every other byte of the file is left as it is.

use std::path::Path;

use anyhow::{Context, Result, bail};

use super::Head;

const BEGIN: &str = "# BEGIN gridtide (rewritten automatically)";
const END: &str = "# END gridtide";

/// Makes the block hold exactly `lines`; with none, the block goes. Writes only on a change.
pub fn keep_block(head: &dyn Head, path: &Path, lines: &[String]) -> Result<()> {
    let old = head.read(path)?.with_context(|| format!("scheduler.hosts_file: {} does not exist", path.display()))?;
    let new = with_block(&old, lines).with_context(|| format!("cannot update {}", path.display()))?;
    if new == old { Ok(()) } else { head.overwrite(path, &new) }
}

fn with_block(old: &[u8], lines: &[String]) -> Result<Vec<u8>> {
    let old: Vec<&[u8]> = old.split_inclusive(|&byte| byte == b'\n').collect();
    let find = |marker: &str| old.iter().position(|line| line.trim_ascii() == marker.as_bytes());
    let (before, after) = match (find(BEGIN), find(END)) {
        (Some(begin), Some(end)) if begin < end => (&old[..begin], &old[end + 1..]),
        (None, None) => (&old[..], &[][..]),
        _ => bail!("it has only half of gridtide's block; restore or delete the lines `{BEGIN}` and `{END}`"),
    };
    let mut new = before.concat();
    if !lines.is_empty() {
        if new.last().is_some_and(|&byte| byte != b'\n') {
            new.push(b'\n');
        }
        new.extend(format!("{BEGIN}\n{}\n{END}\n", lines.join("\n")).bytes());
    }
    new.extend(after.concat());
    Ok(new)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::junk::mangled;

    #[test]
    fn the_sites_lines_survive_on_both_sides_of_the_block() {
        let mut file = with_block(b"127.0.0.1 localhost # caf\xe9\r\n", &["10.0.0.1 a".into()]).unwrap();
        file.extend(b"10.9.9.9 later\n");
        let file = with_block(&file, &["10.0.0.2 b".into()]).unwrap();
        assert!(String::from_utf8_lossy(&file).ends_with(&format!("{BEGIN}\n10.0.0.2 b\n{END}\n10.9.9.9 later\n")));
        assert_eq!(with_block(&file, &[]).unwrap(), b"127.0.0.1 localhost # caf\xe9\r\n10.9.9.9 later\n");
    }

    #[test]
    fn half_a_block_is_not_guessed_at() {
        assert!(with_block(format!("{BEGIN}\n10.9.9.9 theirs\n").as_bytes(), &[]).is_err());
    }

    #[test]
    fn any_file_is_refused_or_gets_the_block_once() {
        let lines = ["10.0.0.2 b".to_owned()];
        for file in mangled(&format!("127.0.0.1 a\n{BEGIN}\n10.0.0.1 c\n{END}\n::1 d"), 3000) {
            let Ok(new) = with_block(file.as_bytes(), &lines) else { continue };
            assert_eq!(with_block(&new, &lines).unwrap(), new);
        }
    }
}
