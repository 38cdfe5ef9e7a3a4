//! Converts between v1alpha1, whose `spec` is flat, and v1, which has a `spec.storage`.

use axum::Json;
use kube::core::Status;
use kube::core::conversion::{ConversionRequest, ConversionResponse, ConversionReview};
use serde_json::{Map, Value};

/// Each field's name in v1alpha1's `spec`, and in v1's `spec.storage`.
const MOVED: [(&str, &str); 2] = [("storageClass", "class"), ("storageGibibytes", "gibibytes")];

pub async fn convert(Json(review): Json<ConversionReview>) -> Json<ConversionReview> {
    let Ok(mut request) = ConversionRequest::from_review(review) else {
        let status = Status::failure("the review has no request", "BadRequest");
        return Json(ConversionResponse::invalid(status).into_review());
    };
    let mut queues = std::mem::take(&mut request.objects);
    let version = &request.desired_api_version;
    let converted = queues.iter_mut().try_for_each(|queue| convert_one(queue, version));
    let response = ConversionResponse::for_request(request);
    let response = match converted {
        Ok(()) => response.success(queues),
        Err(cause) => response.failure(Status::failure(cause, "BadRequest")),
    };
    Json(response.into_review())
}

fn convert_one(queue: &mut Value, version: &str) -> Result<(), &'static str> {
    let convert_spec = match version {
        "example.com/v1" => to_v1,
        "example.com/v1alpha1" => to_v1alpha1,
        _ => return Err("unknown version"),
    };
    let queue = queue.as_object_mut().ok_or("not an object")?;
    queue.insert("apiVersion".into(), version.into());
    if let Some(Value::Object(spec)) = queue.get_mut("spec") {
        convert_spec(spec);
    }
    Ok(())
}

fn to_v1(spec: &mut Map<String, Value>) {
    let moved = MOVED.into_iter().filter_map(|(old, new)| Some((new.into(), spec.remove(old)?)));
    let storage = Map::from_iter(moved);
    if !storage.is_empty() {
        spec.insert("storage".into(), storage.into());
    }
}

fn to_v1alpha1(spec: &mut Map<String, Value>) {
    let Some(Value::Object(mut storage)) = spec.remove("storage") else { return };
    spec.extend(
        MOVED.into_iter().filter_map(|(old, new)| Some((old.into(), storage.remove(new)?))),
    );
}
