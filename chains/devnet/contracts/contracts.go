// Package contracts holds the devnet's reference contracts, compiled. They are for testing, and unaudited.
package contracts

//go:generate ./generate

import (
	"bytes"
	"context"
	"embed"
	"fmt"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum"
	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/ethclient"
)

//go:embed build
var build embed.FS

// The contracts, each named after its source file.
var (
	BLSVerifier       = loadContract("BLSVerifier")
	PayoutRejecter    = loadContract("PayoutRejecter")
	ERC20Router       = loadContract("ERC20Router")
	FeeVault          = loadContract("FeeVault")
	Gateway           = loadContract("Gateway")
	ISM               = loadContract("ISM")
	Locker            = loadContract("MultiSigERC20Locker")
	Mailbox           = loadContract("Mailbox")
	NativeRouter      = loadContract("NativeRouter")
	RouteFactory      = loadContract("RouteFactory")
	SourceRegistry    = loadContract("SourceRegistry")
	Staking           = loadContract("Staking")
	TestToken         = loadContract("TestToken")
	ValidatorRegistry = loadContract("ValidatorRegistry")
)

// Contract is a compiled contract.
type Contract struct {
	Name string
	ABI  abi.ABI
	code []byte
}

// Call is a transaction before it has a sender.
type Call = ethereum.CallMsg

// Create returns the call that deploys the contract. Arguments that do not fit the ABI are a bug, and panic.
func (c *Contract) Create(args ...any) Call {
	return Call{Data: slices.Concat(c.code, must(c.ABI.Pack("", args...)))}
}

// Call returns the call of a method at an address. Arguments that do not fit the ABI are a bug, and panic.
func (c *Contract) Call(address common.Address, method string, args ...any) Call {
	return Call{To: &address, Data: must(c.ABI.Pack(method, args...))}
}

// Read calls a view method on the latest state. T is the Go type of its one result, or a struct of all its results.
func Read[T any](
	ctx context.Context, chain ethereum.ContractCaller, c *Contract, address common.Address, method string, args ...any,
) (T, error) {
	var result T
	output, err := chain.CallContract(ctx, c.Call(address, method, args...), nil)
	if err == nil {
		err = c.ABI.UnpackIntoInterface(&result, method, output)
	}
	if err != nil {
		return result, fmt.Errorf("read %s of the %s at %s: %w", method, c.Name, address, DecodeRevert(err))
	}
	return result, nil
}

// DecodeRevert adds the name and values of a contract's custom error to the revert that carries it.
func DecodeRevert(err error) error {
	data, _ := ethclient.RevertErrorData(err)
	if len(data) < 4 {
		return err
	}
	for _, c := range []*Contract{FeeVault, Gateway, NativeRouter, RouteFactory, SourceRegistry, ValidatorRegistry} {
		if custom, lookupErr := c.ABI.ErrorByID([4]byte(data)); lookupErr == nil {
			values, _ := custom.Inputs.Unpack(data[4:])
			return fmt.Errorf("%w: %s%v", err, custom.Name, values)
		}
	}
	return err
}

func loadContract(name string) *Contract {
	return &Contract{
		Name: name,
		ABI:  must(abi.JSON(bytes.NewReader(must(build.ReadFile("build/" + name + ".abi"))))),
		code: common.FromHex(strings.TrimSpace(string(must(build.ReadFile("build/" + name + ".bin"))))),
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
