//! Kubernetes objects, from any saved form, as entities, relations and findings.
