use std::borrow::Cow;

use serde_json::Value as Json;

use super::login::Data;

/// Where a session's data names its user.
#[derive(Clone, Debug)]
pub(super) struct UserField {
    pub(super) name: String,
    /// A JSON pointer into the field's value. It is empty for the value itself.
    pub(super) pointer: String,
}

impl UserField {
    /// An error says why the session cannot be indexed. Saving it anyway would hide it from `revoke_all`.
    pub(super) fn user_in<'a>(&self, data: &'a Data) -> Result<Option<Cow<'a, str>>, &'static str> {
        if !(self.pointer.is_empty() || self.pointer.starts_with('/')) {
            return Err("the pointer of `nested_user_field` does not start with `/`");
        }
        match data.get(&self.name).and_then(|value| value.pointer(&self.pointer)) {
            None | Some(Json::Null) => Ok(None),
            Some(Json::String(user)) => Ok(Some(user.into())),
            Some(Json::Number(user)) => Ok(Some(user.to_string().into())),
            Some(_) => Err("the session's user field holds neither a string nor a number"),
        }
    }
}
