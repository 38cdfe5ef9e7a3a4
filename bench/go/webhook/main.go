// Command webhook is an ordinary controller-runtime admission webhook, with one behaviour per path.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	oldjsonpatch "gomodules.xyz/jsonpatch/v3"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

const labelKey = "hooktrim.test/mutated"

var decoder = admission.NewDecoder(runtime.NewScheme())

func main() {
	var options webhook.Options
	flag.StringVar(&options.Host, "host", "127.0.0.1", "address to listen on")
	flag.IntVar(&options.Port, "port", 9443, "port to listen on")
	flag.StringVar(&options.CertDir, "certs", ".", "directory with tls.crt and tls.key")
	secret := flag.String("secret", "", "NAMESPACE/NAME of a Secret to read through the API, instead of -certs")
	drain := flag.Duration("drain", 0, "how long to go on after SIGTERM, asking clients to close their connections")
	flag.Parse()
	if *secret != "" {
		options.TLSOpts = append(options.TLSOpts, certificateFromSecret(*secret))
	}
	logf.SetLogger(funcr.New(func(prefix, args string) { log.Println(prefix, args) }, funcr.Options{}))

	signalled := signals.SetupSignalHandler()
	drained, stop := context.WithCancel(context.Background())
	defer stop()
	context.AfterFunc(signalled, func() { time.AfterFunc(*drain, stop) })

	server := webhook.NewServer(options)
	for path, handler := range map[string]admission.HandlerFunc{
		"/label":            label,
		"/sidecar":          sidecar(admission.PatchResponseFromRaw),
		"/sidecar-old-diff": sidecar(patchResponseFromOldDiff),
		"/witness":          witness,
		"/reads-managers":   readsManagers,
		"/reads-spec":       readsSpec,
		"/takes-10ms":       takes10ms,
	} {
		server.Register(path, closingAfter(signalled, &admission.Webhook{Handler: handler}))
	}
	// On the mux itself, since Register would count each scrape as a review.
	server.WebhookMux().Handle("/metrics", promhttp.HandlerFor(metrics.Registry, promhttp.HandlerOpts{}))
	if err := server.Start(drained); err != nil {
		log.Fatal(err)
	}
}

// closingAfter has clients close their connections once `signalled` is done. A server that closes an
// idle one itself can meet a review on its way, which the API server does not send again.
func closingAfter(signalled context.Context, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if signalled.Err() != nil {
			w.Header().Set("Connection", "close")
		}
		next.ServeHTTP(w, r)
	})
}

// label labels an object of any kind.
func label(_ context.Context, req admission.Request) admission.Response {
	return labelWith(req, func(*unstructured.Unstructured) string { return "true" })
}

// sidecar labels a pod and puts a container first.
func sidecar(respond func(before, after []byte) admission.Response) admission.HandlerFunc {
	return func(_ context.Context, req admission.Request) admission.Response {
		var pod corev1.Pod
		if err := decoder.Decode(req, &pod); err != nil {
			return admission.Errored(http.StatusBadRequest, err)
		}
		metav1.SetMetaDataLabel(&pod.ObjectMeta, labelKey, "true")
		pod.Spec.Containers = append([]corev1.Container{{
			Name:      "mesh",
			Image:     "registry.example.com/mesh:1.0.0",
			Args:      []string{"--inbound=:15006"},
			Env:       []corev1.EnvVar{{Name: "MESH_LOG", Value: "warn"}},
			Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{"memory": resource.MustParse("128Mi")}},
		}}, pod.Spec.Containers...)
		after, err := json.Marshal(&pod)
		if err != nil {
			return admission.Errored(http.StatusInternalServerError, err)
		}
		return respond(req.Object.Raw, after)
	}
}

// witness labels an object, and tells the client in a warning whether it was shown managedFields.
func witness(ctx context.Context, req admission.Request) admission.Response {
	seen := len(managers(req.Object))+len(managers(req.OldObject)) > 0
	return label(ctx, req).WithWarnings(fmt.Sprintf("saw managedFields: %t", seen))
}

// readsManagers is a policy that depends on what is usually hidden.
func readsManagers(ctx context.Context, req admission.Request) admission.Response {
	for _, entry := range managers(req.Object) {
		if entry.Manager == "kubectl-edit" {
			return admission.Denied("edits by hand are not allowed")
		}
	}
	return label(ctx, req)
}

// readsSpec labels a workload with one field from deep in its spec.
func readsSpec(_ context.Context, req admission.Request) admission.Response {
	return labelWith(req, func(object *unstructured.Unstructured) string {
		account, _, _ := unstructured.NestedString(object.Object, "spec", "template", "spec", "serviceAccountName")
		return account
	})
}

// takes10ms stands for a policy engine with many rules, which allows the object.
func takes10ms(context.Context, admission.Request) admission.Response {
	time.Sleep(10 * time.Millisecond)
	return admission.Allowed("")
}

func labelWith(req admission.Request, value func(*unstructured.Unstructured) string) admission.Response {
	if req.Operation == admissionv1.Delete {
		return admission.Allowed("")
	}
	var object unstructured.Unstructured
	if err := decoder.Decode(req, &object); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	if err := unstructured.SetNestedField(object.Object, value(&object), "metadata", "labels", labelKey); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	after, err := object.MarshalJSON()
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	return admission.PatchResponseFromRaw(req.Object.Raw, after)
}

func managers(object runtime.RawExtension) []metav1.ManagedFieldsEntry {
	var partial metav1.PartialObjectMetadata
	if json.Unmarshal(object.Raw, &partial) != nil {
		return nil
	}
	return partial.ManagedFields
}

// patchResponseFromOldDiff diffs with the library that Istio's injector used up to 1.18.
func patchResponseFromOldDiff(before, after []byte) admission.Response {
	ops, err := oldjsonpatch.CreatePatch(before, after)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	response, patchType := admission.Allowed(""), admissionv1.PatchTypeJSONPatch
	response.PatchType = &patchType
	if response.Patch, err = json.Marshal(ops); err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	return response
}
