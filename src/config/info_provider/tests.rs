use super::*;
use crate::model::junk::mangled;

const FILE: &str = "\
# Made by the site's configuration tool
[Main]
static_ldif_file: static-file-CE.ldif
static_glue2_ldif_file_computingshare = /var/lib/bdii/ComputingShare.ldif
vomap :
   atlprd:atlas  # production
   atlsgm : /atlas/Role=lcgadmin   ; software managers
queuemap:
   atlas: long, short
   ops:short
module_search_path : ../lrms:../ett
[LRMS]
lrms_backend_cmd: /usr/libexec/lrmsinfo-pbs
[Scheduler]
vo_max_jobs_cmd: /bin/sh -c 'cd /etc;cat caps#1'
cycle_time : 75
";

fn parse(text: &str) -> Result<InfoProvider> {
    InfoProvider::parse(text, Path::new("/etc/lrms"))
}

fn caps(output: &str) -> String {
    parse_group_caps(output).unwrap().iter().map(|(group, cap)| format!("{group}={cap}")).join(" ")
}

#[test]
fn the_file_wins_over_the_configuration() {
    let mut settings: CapacitySettings =
        serde_yaml::from_str("vos: { cms: { groups: [cmsprd, atlprd] } }\nstatic_ldif: [old.ldif]").unwrap();
    let provider = parse(FILE).unwrap();
    provider.amend(&mut settings);
    let vos =
        settings.vos.iter().map(|(name, vo)| format!("{name}: {} in {}", vo.groups.join(","), vo.queues.join(",")));
    let expected =
        ["/atlas/Role=lcgadmin: atlsgm in ", "atlas: atlprd in long,short", "cms: cmsprd in ", "ops:  in short"];
    assert_eq!(vos.collect_vec(), expected);
    assert_eq!(settings.cycle_time, Span::seconds(75));
    let files = ["/etc/lrms/static-file-CE.ldif", "/var/lib/bdii/ComputingShare.ldif"];
    assert_eq!(settings.static_ldif, files.map(PathBuf::from));
    assert_eq!(provider.vo_max_jobs_cmd.unwrap().args, ["-c", "cd /etc;cat caps#1"]);
}

#[test]
fn a_file_as_windows_saves_it_reads_the_same() {
    let directory = tempfile::tempdir().unwrap();
    let load = |text: String| {
        std::fs::write(directory.path().join("conf"), text).unwrap();
        InfoProvider::load(&directory.path().join("conf")).unwrap()
    };
    assert_eq!(load(format!("\u{feff}{}", FILE.replace('\n', " \r\n").replace("   a", "\ta"))), load(FILE.into()));
}

#[test]
fn a_mistake_is_named() {
    let mistakes = [
        ("[Main]", "[Mian]", "no [Main] section"),
        (": 75", ": 1m", "cycle_time is `1m`"),
        ("atlprd:atlas", "atlprd atlas", "vomap has the line `atlprd atlas`; write GROUP:VO"),
        ("#1'", "#1", "quotation mark"),
        ("[LRMS]", "outputformat: glue3", "write glue1, glue2 or both"),
        ("[LRMS]", "LRMS", "`lrms` has no value"),
    ];
    for (right, wrong, expected) in mistakes {
        let error = format!("{:#}", parse(&FILE.replace(right, wrong)).unwrap_err());
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn without_a_static_file_those_of_the_bdii_are_taken() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(name);
    std::fs::write(path("bdii.conf"), format!("BDII_LDIF_DIR={}\n", directory.path().display())).unwrap();
    ["b.ldif", "a.ldif"].iter().for_each(|name| std::fs::write(path(name), "").unwrap());
    let provider = InfoProvider::parse("[Main]\nbdii-configfile: bdii.conf", directory.path()).unwrap();
    assert_eq!(provider.files_of_bdii().unwrap(), [path("a.ldif"), path("b.ldif")]);
}

#[test]
fn caps_are_read_as_python_prints_them() {
    assert_eq!(caps("{}\n"), "");
    assert_eq!(caps("{'atlas': 1500, 'ops': 96}"), "atlas=1500 ops=96");
    assert_eq!(caps("{\r\n u'atlas' : 1500L,\r\n \"o\\x27ps\":96 ,\r\n 'DEFAULT': 5,\r\n}\r\n"), "atlas=1500 o'ps=96");
}

#[test]
fn caps_that_are_no_literals_or_are_cut_short_are_refused() {
    let whole = "{'atlas': 1500, 'ops': 96}";
    let wrong = ["{'a': len('x')}", "{'a': 2*3}", "{'a': -1}", "{'a': 1.5}", "{'a': 1 'b': 2}", "{a: 1}"];
    for output in (0..whole.len()).map(|end| &whole[..end]).chain(wrong) {
        assert!(parse_group_caps(output).is_err(), "{output}");
    }
}

#[test]
fn no_mangled_file_or_dictionary_panics() {
    let file = "[Main]\nstatic_ldif_file: a.ldif\nvomap:\n  atl:atlas # one\n[Scheduler]\ncycle_time: 60\n";
    let files = mangled(file, 1000).filter(|text| InfoProvider::parse(text, Path::new("")).is_err());
    let dictionaries = mangled(r"{u'o\x27ps': 96L, 'a\u00e9': 5}", 1000).filter(|text| parse_group_caps(text).is_err());
    assert!(files.count() > 0 && dictionaries.count() > 100);
}
