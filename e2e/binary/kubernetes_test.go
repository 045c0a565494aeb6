package binary

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/keys"
	"github.com/trestle/trestle/internal/testbed"
)

// manifest holds the fields of a ConfigMap and of a StatefulSet that these tests read.
type manifest struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     struct{ Template struct{ Spec podSpec } }
}

type podSpec struct {
	Containers []container
	Volumes    []struct {
		Name      string
		ConfigMap struct{ Name string } `yaml:"configMap"`
		Secret    struct {
			Name string      `yaml:"secretName"`
			Mode fs.FileMode `yaml:"defaultMode"`
		}
	}
}

type container struct {
	Env   []struct{ Name, Value string }
	Ports []struct {
		Name   string
		Number int `yaml:"containerPort"`
	}
	Mounts []struct {
		Name string
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
	StartupProbe   probe `yaml:"startupProbe"`
	LivenessProbe  probe `yaml:"livenessProbe"`
	ReadinessProbe probe `yaml:"readinessProbe"`
}

type probe struct {
	HTTPGet struct{ Path, Port string } `yaml:"httpGet"`
}

// renderManifests runs kustomize on deploy/kubernetes, and returns the pod and the ConfigMaps by name.
func renderManifests(t *testing.T) (pod podSpec, configMaps map[string]map[string]string) {
	command := exec.Command(findTool(t, "kustomize"), "build", "../../deploy/kubernetes")
	command.Stderr = t.Output()
	out, err := command.Output()
	must(t, err)
	configMaps = map[string]map[string]string{}
	for decoder := yaml.NewDecoder(bytes.NewReader(out)); ; {
		var object manifest
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			return pod, configMaps
		}
		must(t, err)
		switch object.Kind {
		case "StatefulSet":
			pod = object.Spec.Template.Spec
		case "ConfigMap":
			configMaps[object.Metadata.Name] = object.Data
		}
	}
}

// createSecrets returns the Secrets that docs/deployment.md has the node operator create.
func createSecrets(t *testing.T) map[string]map[string]string {
	dir := t.TempDir()
	must(t, exec.Command(binaryPath, "init", "--data-dir", dir).Run())
	paths, keyFiles := keys.DefaultPaths(dir), map[string]string{}
	for _, path := range []string{paths.Validator, paths.BLS, paths.Network} {
		keyFiles[filepath.Base(path)] = readFile(t, path)
	}
	return map[string]map[string]string{
		"trestle-keys": keyFiles, "trestle-endpoints": {"xgr.url": "http://127.0.0.1:1"},
	}
}

// The pod's volumes are written under a temporary root, and the configuration's paths get that prefix.
func TestKubernetesConfigLoads(t *testing.T) {
	t.Parallel()
	pod, configMaps := renderManifests(t)
	worker, secrets, root := pod.Containers[0], createSecrets(t), t.TempDir()
	mountPaths := map[string]string{}
	var replacements []string
	for _, mount := range worker.Mounts {
		mountPaths[mount.Name] = root + mount.Path
		replacements = append(replacements, `"`+mount.Path, `"`+root+mount.Path)
		must(t, os.MkdirAll(root+mount.Path, 0o700))
	}
	for _, volume := range pod.Volumes {
		files, mode := configMaps[volume.ConfigMap.Name], fs.FileMode(0o644) // the default of defaultMode
		if volume.Secret.Name != "" {
			files = secrets[volume.Secret.Name]
		}
		if volume.Secret.Mode != 0 {
			mode = volume.Secret.Mode
		}
		for name, text := range files {
			path := filepath.Join(mountPaths[volume.Name], name)
			must(t, os.WriteFile(path, []byte(strings.NewReplacer(replacements...).Replace(text)), mode))
			must(t, os.Chmod(path, mode))
		}
	}
	check := exec.Command(binaryPath, "config", "check")
	for _, variable := range worker.Env {
		check.Env = append(check.Env, variable.Name+"="+root+variable.Value)
	}
	if out, err := check.CombinedOutput(); err != nil {
		t.Fatalf("config check failed: %v: %s", err, out)
	}

	cfg, err := config.Load(filepath.Join(mountPaths["config"], config.FileName))
	must(t, err)
	if cfg.DataDir != mountPaths["data"] {
		t.Errorf("data_dir is %s, expected the data volume %s", cfg.DataDir, mountPaths["data"])
	}
	addresses := map[string][]string{"rpc": {cfg.Listen.RPC}, "ops": {cfg.Listen.Ops}, "p2p": cfg.P2P.Listen}
	for _, port := range worker.Ports {
		if !slices.Contains(addresses[port.Name], fmt.Sprintf("0.0.0.0:%d", port.Number)) &&
			!slices.Contains(addresses[port.Name], fmt.Sprintf("/ip4/0.0.0.0/tcp/%d", port.Number)) {
			t.Errorf("port %s is %d, and the worker listens on %s", port.Name, port.Number, addresses[port.Name])
		}
	}
}

func TestKubernetesProbesPass(t *testing.T) {
	t.Parallel()
	pod, _ := renderManifests(t)
	worker, node := pod.Containers[0], newEnvironment(t, 1, testbed.Options{}).Validators[0]
	startReadyWorker(t, node)
	for _, probe := range []probe{worker.StartupProbe, worker.LivenessProbe, worker.ReadinessProbe} {
		must(t, testbed.WaitUntil(t.Context(), probe.HTTPGet.Path, func() error {
			response, err := http.Get(node.OpsURL + probe.HTTPGet.Path)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if response.StatusCode != http.StatusOK || probe.HTTPGet.Port != "ops" {
				return fmt.Errorf("probe %+v got status %d on the ops listener", probe, response.StatusCode)
			}
			return nil
		}))
	}
}
