use fleet_shared::{generated, resources::Kind, startup};
use fleet_webhook::{flags::Flags, rules::catalogue};

#[test]
fn the_rule_reference_is_current() {
    let mut page = "# Built-in rules\n\nThe webhook and `lint` apply these. `--rule ID=deny|warn|off`, or the chart's `webhook.rules`, \
        changes what one does. A rule marked * only warns on an update that leaves the contents as they are. \
        [Admission](admission.md) has the rest.\n\n| ID | Default | Kinds | Finds |\n|---|---|---|---|\n"
        .to_owned();
    for rule in catalogue::all() {
        let names: Vec<_> = rule.kinds.iter().map(|kind| kind.name()).collect();
        let kinds = if names.len() == Kind::ALL.len() { "all".into() } else { names.join(", ") };
        page += &format!(
            "| `{}` | {}{} | {kinds} | {} |\n",
            rule.id,
            format!("{:?}", rule.action).to_lowercase(),
            if rule.spares_stored { "*" } else { "" },
            rule.about
        );
    }
    generated::assert_current("docs/rules.md", &page);
}

#[test]
fn the_flag_reference_is_current() {
    generated::assert_current("docs/fleet-webhook.md", &generated::help_page(startup::flags::command::<Flags>()));
}
