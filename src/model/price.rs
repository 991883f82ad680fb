//! Money, and what AWS charges.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Name, Time, Volume, from_text};

/// The month by which AWS turns a monthly rate into an hourly one.
const HOURS_IN_A_MONTH: f64 = 730.0;

/// A code of ISO 4217, such as USD.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Currency([u8; 3]);

impl Currency {
    pub const USD: Self = Self(*b"USD");

    /// The one that AWS's prices for the region are in.
    pub fn of_region(region: &str) -> Self {
        if region.starts_with("cn-") { Self(*b"CNY") } else { Self::USD }
    }
}

impl FromStr for Currency {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let letters = <[u8; 3]>::try_from(text.trim().to_ascii_uppercase().as_bytes()).ok();
        let code = letters.filter(|letters| letters.iter().all(u8::is_ascii_uppercase));
        code.map(Self).ok_or_else(|| format!("`{text}` is not a currency; write its three letters, such as USD or EUR"))
    }
}

impl fmt::Display for Currency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.escape_ascii().fmt(f)
    }
}

impl Serialize for Currency {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Currency {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        from_text(deserializer, "a currency such as USD")
    }
}

/// An amount for people: `$0.20`, `0.20 EUR`, or the bare figure if the currency is not known. It takes a precision.
#[derive(Debug, Clone, Copy)]
pub struct Money(pub f64, pub Option<Currency>);

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let figure = f.precision().map_or_else(|| self.0.to_string(), |digits| format!("{:.digits$}", self.0));
        match self.1 {
            Some(Currency::USD) => write!(f, "${figure}"),
            Some(currency) => write!(f, "{figure} {currency}"),
            None => f.write_str(&figure),
        }
    }
}

/// AWS's public prices in one region.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PriceList {
    pub region: Name,
    pub currency: Currency,
    pub fetched: Time,
    /// By instance type: Linux on demand, for an hour.
    pub instances: BTreeMap<Name, f64>,
    /// By volume type.
    #[serde(default)]
    pub volumes: BTreeMap<Name, VolumeRates>,
}

/// For a month.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct VolumeRates {
    pub per_gib: Option<f64>,
    pub per_iops: f64,
    pub per_mib_s: f64,
}

impl PriceList {
    /// For an hour.
    pub fn of_volume(&self, volume: &Volume) -> Option<f64> {
        let kind = volume.kind.as_deref().unwrap_or("gp2");
        let rates = self.volumes.get(kind)?;
        let (free_iops, free_throughput) = if kind == "gp3" { (3000, 125) } else { (0, 0) };
        let beyond = |amount: Option<u32>, free| f64::from(amount.unwrap_or(0).saturating_sub(free));
        let monthly = rates.per_gib? * f64::from(volume.gib?)
            + rates.per_iops * beyond(volume.iops, free_iops)
            + rates.per_mib_s * beyond(volume.throughput, free_throughput);
        Some(monthly / HOURS_IN_A_MONTH)
    }
}

/// What is known of prices beside the typed ones.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Prices {
    /// Of the typed prices, the budget and every sum. `None` if the configuration does not tell.
    pub currency: Option<Currency>,
    pub list: Option<Arc<PriceList>>,
    /// Why the list is missing, or has not been renewed.
    pub failure: Option<String>,
}

impl Prices {
    /// The list, if its prices may stand beside the typed ones.
    pub fn usable_list(&self) -> Option<&PriceList> {
        self.list.as_deref().filter(|list| Some(list.currency) == self.currency)
    }

    /// Why a type without a typed price has none, and what to do.
    pub fn why_unpriced(&self) -> String {
        match (&self.list, self.currency, &self.failure) {
            (None, _, Some(failure)) => failure.clone(),
            (None, _, None) => "there is no price list; type the price, or set prices.file".into(),
            (Some(list), None, _) => format!(
                "the typed prices may be in another currency than AWS's; if they are not, set prices.currency to {}",
                list.currency
            ),
            (Some(list), Some(typed), _) if typed != list.currency => {
                format!("AWS's prices are in {} and yours in {typed}; type every price", list.currency)
            }
            (Some(_), ..) => "AWS's price list does not have it; type the price".into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn money_is_shown_with_its_currency() {
        let shown = [Some(Currency::USD), " eur".parse().ok(), None].map(|it| format!("{:.2}", Money(0.2016, it)));
        assert_eq!(shown, ["$0.20", "0.20 EUR", "0.20"]);
        assert_eq!(Money(5000.0, Some(Currency::of_region("cn-north-1"))).to_string(), "5000 CNY");
        assert!(["$", "€", "US", "dollars"].iter().all(|text| text.parse::<Currency>().is_err()));
    }

    #[test]
    fn a_volume_pays_for_speed_only_beyond_what_its_type_includes() {
        let gp3 = VolumeRates { per_gib: Some(0.08), per_iops: 0.005, per_mib_s: 0.04 };
        let io2 = VolumeRates { per_gib: Some(0.125), per_iops: 0.065, per_mib_s: 0.0 };
        let list = PriceList {
            region: "us-east-1".into(),
            currency: Currency::USD,
            fetched: Time::default(),
            instances: BTreeMap::new(),
            volumes: [("gp3".into(), gp3), ("io2".into(), io2)].into(),
        };
        let monthly = |kind: &str, iops, throughput| {
            let volume = Volume { kind: Some(kind.into()), gib: Some(100), iops, throughput };
            list.of_volume(&volume).map(|hourly| (hourly * HOURS_IN_A_MONTH * 100.0).round() / 100.0)
        };
        assert_eq!(monthly("gp3", Some(3000), Some(125)), Some(8.0));
        assert_eq!(monthly("gp3", Some(4000), Some(225)), Some(17.0));
        assert_eq!(monthly("io2", Some(1000), None), Some(77.5));
        assert_eq!(monthly("st1", None, None), None);
    }
}
