//! What `export --output-dir` writes in place of a Pipeline's contents, until kustomize inlines their file.

use crate::resources::ConfigType;

/// The placeholder for the file `name`. It is a comment, and the rule `contents-placeholder` refuses it.
pub fn of(name: &str, language: ConfigType) -> String {
    let comment = match language {
        ConfigType::Alloy => "//",
        ConfigType::OpenTelemetryCollector => "#",
    };
    format!("{comment} kustomize puts {name} here")
}

/// The name of the file beside the manifest, if `contents` are a placeholder.
pub fn file_name(contents: &str) -> Option<&str> {
    let comment = contents.strip_prefix("//").or_else(|| contents.strip_prefix('#'))?;
    let name = comment.strip_prefix(" kustomize puts ")?.trim_end().strip_suffix(" here")?;
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte)).then_some(name)
}
