package keys

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"strings"

	"filippo.io/age"
	"filippo.io/age/armor"
)

// workFactor is age's default scrypt cost: 256 MiB for about a second. A file that requires more is rejected.
var workFactor = 18

const ageHeader = "age-encryption.org/"

func isEncrypted(text []byte) bool {
	return bytes.HasPrefix(text, []byte(ageHeader)) || bytes.Contains(text, []byte(armor.Header))
}

func readPassphrase(path string) (string, error) {
	if path == "" {
		return "", errors.New("it is encrypted; set keys.passphrase_file to a file that holds its passphrase")
	}
	text, err := readPrivateFile(path)
	passphrase := strings.TrimRight(string(text), "\r\n")
	if err == nil && passphrase == "" {
		err = errors.New("it is empty; write the passphrase into it")
	}
	if err != nil {
		// Not wrapped: a caller must not mistake fs.ErrNotExist here for a missing key.
		return "", errors.New("its passphrase file, keys.passphrase_file: " + err.Error())
	}
	return passphrase, nil
}

func encrypt(text []byte, passphraseFile string) ([]byte, error) {
	passphrase, err := readPassphrase(passphraseFile)
	if err != nil {
		return nil, err
	}
	recipient, err := age.NewScryptRecipient(passphrase)
	if err != nil {
		return nil, err
	}
	recipient.SetWorkFactor(workFactor)
	defer debug.FreeOSMemory()
	var ciphertext bytes.Buffer
	armored := armor.NewWriter(&ciphertext)
	w, err := age.Encrypt(armored, recipient)
	if err != nil {
		return nil, err
	}
	_, err = w.Write(text)
	err = errors.Join(err, w.Close(), armored.Close())
	return ciphertext.Bytes(), err
}

func decrypt(ciphertext []byte, passphraseFile string) ([]byte, error) {
	passphrase, err := readPassphrase(passphraseFile)
	if err != nil {
		return nil, err
	}
	identity, err := age.NewScryptIdentity(passphrase)
	if err != nil {
		return nil, err
	}
	identity.SetMaxWorkFactor(workFactor)
	defer debug.FreeOSMemory() // otherwise scrypt's memory stays resident, once per key
	var r io.Reader = bytes.NewReader(ciphertext)
	if !bytes.HasPrefix(ciphertext, []byte(ageHeader)) {
		r = armor.NewReader(r)
	}
	r, err = age.Decrypt(r, identity)
	if _, isWrongPassphrase := errors.AsType[*age.NoIdentityMatchError](err); isWrongPassphrase {
		return nil, errors.New("the passphrase does not open it; check keys.passphrase_file")
	}
	if err == nil {
		if text, err := io.ReadAll(r); err == nil {
			return text, nil
		}
	}
	return nil, fmt.Errorf("it is a damaged age file, or its work factor is above %d; restore it", workFactor)
}
