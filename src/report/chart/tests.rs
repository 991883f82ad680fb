use minijinja::context;

use super::*;
use crate::report::html;

const NOON: i64 = 1_767_268_800;
const HOSTILE: &str = "</text><script>alert(1)</script>\u{1}&\"";

fn chart(name: &str, values: impl IntoIterator<Item = f64>) -> TimeChart {
    let points = values.into_iter().zip(0..).map(|(value, minute)| (Time::from_unix(NOON + minute * 60), value));
    TimeChart { title: name.into(), series: vec![Series::new(name, Tone::Blue, Stroke::Step, points)] }
}

fn labels(axis: &Axis) -> String {
    axis.marks().map(|(_, label)| label).join(" ")
}

fn scatter(dots: &[(&str, f64, f64)]) -> Scatter {
    let dots = dots.iter().map(|&(label, x, y)| Dot { label: label.into(), x, y }).collect();
    let groups = vec![Group { name: HOSTILE.into(), tone: Tone::Green, dots }];
    Scatter { title: HOSTILE.into(), x_title: HOSTILE.into(), y_title: HOSTILE.into(), groups }
}

#[test]
fn a_value_axis_ends_on_a_round_number_and_marks_no_fraction_of_a_count() {
    for (most, marks) in [(0.0, "0 1"), (2.0, "0 1 2"), (0.7, "0 0.2 0.4 0.6 0.8"), (1700.0, "0 500 1k 1.5k 2k")] {
        assert_eq!(labels(&Axis::up_from_zero([most, f64::NAN].into_iter())), marks);
    }
}

#[test]
fn a_time_axis_marks_round_times_and_names_the_day_at_midnight() {
    let of = |seconds: i64| labels(&Axis::of_time(Time::from_unix(NOON + 7), Time::from_unix(NOON + seconds)));
    assert_eq!(of(3600), "12:15 12:30 12:45 13:00");
    assert_eq!(of(86_400), "18:00 2 Jan 06:00 12:00");
}

#[test]
fn a_long_series_is_thinned_and_keeps_its_one_peak() {
    let values = (0..100_000).map(|minute| if minute == 54_321 { 100.0 } else { f64::from(minute % 7) });
    let svg = chart("load", values).to_string();
    assert!(svg.len() < 30_000, "{} bytes", svg.len());
    assert_eq!(svg.matches("V0.0").count(), 1);
}

#[test]
fn a_missing_value_breaks_the_curve() {
    let svg = chart("load", [1.0, 2.0, f64::NAN, 2.0, 1.0]).to_string();
    assert_eq!(svg.matches("<path").count(), 2);
    assert!(!svg.contains("NaN") && !chart("one", [3.0]).to_string().contains("NaN"));
    assert!(chart("none", []).to_string().contains("Nothing has been measured"));
}

#[test]
fn names_stay_text() {
    let (curves, dots) = (chart(HOSTILE, [1.0, 2.0]), scatter(&[("<script>", 1.0, 1.0)]));
    let template = r#"{% extends "page.html" %}{% block main %}{{ name }}{{ curves }}{{ dots }}{% endblock %}"#;
    let context = context! { name => "<script>", curves => html::figure(&curves), dots => html::figure(&dots) };
    let page = html::page(template, context).unwrap();
    assert_eq!(page.matches("<figure").count(), 2);
    for text in [page, curves.file()] {
        assert!(text.contains("&lt;script&gt;") && !text.contains("<script") && !text.contains('\u{1}'), "{text}");
    }
}

#[test]
fn labels_of_dots_in_one_place_each_get_their_own() {
    let svg = scatter(&[("a", 1.0, 5.0), ("b", 1.0, 5.0), ("c", 1.0, 5.0), ("far", 10.0, 10.0)]).to_string();
    let places: Vec<_> = svg.split(r#"class="label""#).skip(1).take(3).map(|rest| rest.split('>').next()).collect();
    assert_eq!(places.iter().unique().count(), 3, "{places:?}");
}
