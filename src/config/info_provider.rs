//! The configuration of `lcg-info-dynamic-scheduler`, and the output of its `vo_max_jobs_cmd`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use configparser::ini::Ini;
use itertools::Itertools;

use super::load::read_text;
use super::{CapacitySettings, ConfigError, Glue, SiteCommand};
use crate::model::{Name, Span};

const BDII_CONFIG: &str = "/etc/bdii/bdii.conf";
const STATIC_FILES: [&str; 2] = ["static_ldif_file", "static_glue2_ldif_file_computingshare"];
const MAPS: [&str; 2] = ["vomap", "queuemap"];
/// The other keys of that tool. Those that are not read here have no counterpart.
const OTHER_KEYS: [&str; 9] = [
    "outputformat",
    "bdii-configfile",
    "cycle_time",
    "vo_max_jobs_cmd",
    "lrms_backend_cmd",
    "module_search_path",
    "estimator",
    "sample_number",
    "sample_dir",
];

#[derive(Debug, Default, PartialEq)]
pub struct InfoProvider {
    /// Each group's VO.
    vomap: BTreeMap<Name, Name>,
    /// Each VO's queues.
    queuemap: BTreeMap<Name, Vec<Name>>,
    cycle_time: Option<Span>,
    static_files: Vec<PathBuf>,
    bdii_config: PathBuf,
    /// `None` for both.
    pub glue: Option<Glue>,
    pub vo_max_jobs_cmd: Option<SiteCommand>,
}

impl InfoProvider {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let read = read_text(path).and_then(|text| Self::parse(&text, path.parent().unwrap_or(Path::new(""))));
        read.map_err(|error| ConfigError(format!("cannot use {}: {error:#}", path.display())))
    }

    /// `directory` is where relative paths start.
    fn parse(text: &str, directory: &Path) -> Result<Self> {
        let keys = keys_of(text)?;
        let get = |key: &str| keys.get(key).map(|value| value.trim()).filter(|value| !value.is_empty());
        let mut queuemap = BTreeMap::<Name, Vec<Name>>::new();
        for (vo, queues) in pairs(get("queuemap"), "queuemap", "VO:QUEUE")? {
            let queues = queues.split([',', ' ', '\t']).filter(|queue| !queue.is_empty());
            queuemap.entry(vo).or_default().extend(queues.map(Name::from));
        }
        let seconds = |text: &str| {
            let seconds = text.parse().map(Span::seconds);
            seconds.map_err(|_| anyhow!("cycle_time is `{text}`; write a whole number of seconds"))
        };
        let command = |line: &str| {
            let words = shlex::split(line).context("vo_max_jobs_cmd has a quotation mark that is not closed")?;
            let (program, args) = words.split_first().context("vo_max_jobs_cmd names no program")?;
            anyhow::Ok(SiteCommand { program: program.clone(), args: args.to_vec() })
        };
        Ok(Self {
            vomap: pairs(get("vomap"), "vomap", "GROUP:VO")?.into_iter().collect(),
            queuemap,
            cycle_time: get("cycle_time").map(seconds).transpose()?,
            static_files: STATIC_FILES.into_iter().filter_map(get).map(|file| directory.join(file)).collect(),
            bdii_config: directory.join(get("bdii-configfile").unwrap_or(BDII_CONFIG)),
            glue: match get("outputformat").map(str::to_lowercase).as_deref() {
                None | Some("both") => None,
                Some("glue1") => Some(Glue::One),
                Some("glue2") => Some(Glue::Two),
                Some(other) => bail!("outputformat is `{other}`; write glue1, glue2 or both"),
            },
            vo_max_jobs_cmd: get("vo_max_jobs_cmd").map(command).transpose()?,
        })
    }

    /// What the file says wins.
    pub fn amend(&self, settings: &mut CapacitySettings) {
        settings.vos.values_mut().for_each(|vo| vo.groups.retain(|group| !self.vomap.contains_key(group)));
        for (group, vo) in &self.vomap {
            settings.vos.entry(vo.clone()).or_default().groups.push(group.clone());
        }
        for (vo, queues) in &self.queuemap {
            settings.vos.entry(vo.clone()).or_default().queues.clone_from(queues);
        }
        settings.cycle_time = self.cycle_time.unwrap_or(settings.cycle_time);
        if !self.static_files.is_empty() {
            settings.static_ldif.clone_from(&self.static_files);
        }
    }

    /// The LDIF files of the BDII, for when no file is named.
    pub fn files_of_bdii(&self) -> Result<Vec<PathBuf>, ConfigError> {
        let list = || {
            let text = read_text(&self.bdii_config)?;
            let setting = text.lines().rev().find_map(|line| line.trim().strip_prefix("BDII_LDIF_DIR"));
            let directory = setting.context("it has no BDII_LDIF_DIR")?.trim_matches(['=', ' ', '"', '\'']);
            let entries = std::fs::read_dir(directory).with_context(|| format!("cannot list {directory}"))?;
            let files: Vec<PathBuf> = entries.map_ok(|entry| entry.path()).try_collect()?;
            anyhow::Ok(files.into_iter().filter(|file| file.extension() == Some("ldif".as_ref())).sorted().collect())
        };
        list().map_err(|error| {
            let path = self.bdii_config.display();
            ConfigError(format!("no static_ldif_file is named, and {path} does not lead to any: {error:#}"))
        })
    }
}

/// No key occurs in two sections, so the sections do not matter.
fn keys_of(text: &str) -> Result<BTreeMap<String, String>> {
    let mut ini = Ini::new();
    ini.set_multiline(true);
    // A comment within a line starts only after a blank, so that a command can hold `;` or `#`.
    ini.set_inline_comment_symbols(Some(&[]));
    let text = text.lines().map(without_comment).join("\n");
    let sections = ini.read(text).map_err(|error| anyhow!(error))?;
    ensure!(sections.contains_key("main"), "it has no [Main] section");
    let mut keys = BTreeMap::new();
    for (key, value) in
        sections.into_iter().sorted_by_key(|(name, _)| (name != "default", name.clone())).flat_map(|it| it.1)
    {
        let value =
            value.with_context(|| format!("`{key:.100}` has no value; write `KEY: VALUE`, or indent the line"))?;
        if !STATIC_FILES.iter().chain(&MAPS).chain(&OTHER_KEYS).contains(&key.as_str()) {
            tracing::warn!("`{key:.100}` is no key of lcg-info-dynamic-scheduler; a line of a map must be indented");
        }
        keys.insert(key, value);
    }
    Ok(keys)
}

fn without_comment(line: &str) -> &str {
    let mut marks = line.match_indices([';', '#']).map(|(at, _)| &line[..at]);
    marks.find(|before| before.ends_with([' ', '\t'])).unwrap_or(line)
}

fn pairs(lines: Option<&str>, key: &str, form: &str) -> Result<Vec<(Name, Name)>> {
    let pair = |line: &str| match line.split_once(':').map(|(from, to)| (from.trim(), to.trim())) {
        Some((from, to)) if !from.is_empty() && !to.is_empty() => Ok((from.into(), to.into())),
        _ => bail!("{key} has the line `{line:.100}`; write {form}"),
    };
    lines.unwrap_or_default().lines().filter(|line| !line.is_empty()).map(pair).collect()
}

/// Reads a Python dictionary from groups to whole numbers. It takes literals only, and runs nothing.
pub fn parse_group_caps(output: &str) -> Result<BTreeMap<Name, u32>> {
    let mut rest = output.split_once('{').context("it has no `{`")?.1;
    let mut caps = BTreeMap::new();
    while !eat(&mut rest, '}') {
        let from = rest.trim_start();
        let entry = entry(&mut rest).filter(|_| eat(&mut rest, ',') || rest.starts_with('}'));
        caps.extend([entry.with_context(|| format!("expected 'GROUP': NUMBER or `}}` at `{from:.40}`"))?]);
    }
    caps.remove("DEFAULT");
    Ok(caps)
}

fn eat(rest: &mut &str, mark: char) -> bool {
    *rest = rest.trim_start_matches(|letter: char| letter.is_whitespace() || letter == '\\');
    rest.strip_prefix(mark).map(|after| *rest = after).is_some()
}

fn entry(rest: &mut &str) -> Option<(Name, u32)> {
    // Python 2 writes u'ops' and 96L.
    eat(rest, 'u');
    let group = string(rest).filter(|_| eat(rest, ':'))?;
    let number = rest.trim_start();
    let (digits, after) = number.split_at(number.find(|letter: char| !letter.is_ascii_digit())?);
    *rest = after.strip_prefix('L').unwrap_or(after);
    Some((group.into(), digits.parse::<u64>().ok()?.try_into().unwrap_or(u32::MAX)))
}

fn string(rest: &mut &str) -> Option<String> {
    let mut letters = rest.chars();
    let quote = letters.next().filter(|quote| "'\"".contains(*quote))?;
    let mut text = String::new();
    loop {
        let letter = letters.next()?;
        if letter == quote {
            *rest = letters.as_str();
            return Some(text);
        }
        text.push(if letter == '\\' { escaped(&mut letters)? } else { letter });
    }
}

fn escaped(letters: &mut std::str::Chars<'_>) -> Option<char> {
    let digits = match letters.next()? {
        'x' => 2,
        'u' => 4,
        other => return "\\'\"".contains(other).then_some(other),
    };
    char::from_u32(u32::from_str_radix(&String::from_iter(letters.take(digits)), 16).ok()?)
}

#[cfg(test)]
mod tests;
