// Command diffs times one of Go's JSON Patch generators on two files, from bytes to bytes.
//
// Usage: diffs LIBRARY SECONDS BEFORE AFTER. It prints the median time and the patch as JSON.
package main

import (
	"encoding/json"
	"log"
	"os"
	"slices"
	"time"

	"github.com/wI2L/jsondiff"
	"gomodules.xyz/jsonpatch/v2"
)

var libraries = map[string]func(before, after []byte) any{
	"gomodules/jsonpatch": func(before, after []byte) any { return must(jsonpatch.CreatePatch(before, after)) },
	"wI2L/jsondiff": func(before, after []byte) any {
		return must(jsondiff.CompareJSON(before, after, jsondiff.LCS(), jsondiff.Rationalize()))
	},
}

func main() {
	if len(os.Args) != 5 || libraries[os.Args[1]] == nil {
		log.Fatal("usage: diffs LIBRARY SECONDS BEFORE AFTER")
	}
	diff, budget := libraries[os.Args[1]], must(time.ParseDuration(os.Args[2]+"s"))
	before, after := must(os.ReadFile(os.Args[3])), must(os.ReadFile(os.Args[4]))

	var patch []byte
	var times []time.Duration
	for begin := time.Now(); len(times) == 0 || time.Since(begin) < budget; {
		start := time.Now()
		patch = must(json.Marshal(diff(before, after)))
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	line := map[string]any{"seconds": times[len(times)/2].Seconds(), "patch": string(patch)}
	must(os.Stdout.Write(append(must(json.Marshal(line)), '\n')))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
