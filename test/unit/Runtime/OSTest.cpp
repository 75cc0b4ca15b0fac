#include "Luminal/Runtime/OS.h"
#include "Runtime/Support.h"

#include <csignal>
#include <thread>

#include <sched.h>
#include <sys/resource.h>

namespace luminal::runtime::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::Optional;
using Outcome = os::Channel::Outcome;
using OS = FolderTest;

std::unique_ptr<os::Process> shell(const std::string &script) {
  return must(os::Process::spawn("/bin/sh", {"-c", script}));
}

TEST_F(OS, AffinityLimitsTheCpus) {
  std::thread([] {
    cpu_set_t one = {};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(os::usableCpus(), 1);
  }).join();
}

TEST_F(OS, TheLeastQuotaOfACgroupAndItsParentsCounts) {
  write("cpu.max", "max 100000\n");
  write("a/cpu.max", "250000 100000\n");
  write("a/b/cpu.max", "800000 100000\n");
  EXPECT_THAT(os::cgroupCpus("0::/a/b\n", folder), Optional(3));
  EXPECT_EQ(os::cgroupCpus("0::/\n", folder), std::nullopt);
}

TEST_F(OS, QuotasOfCgroupVersionOne) {
  write("cpu/cpu.cfs_quota_us", "-1\n");
  write("cpu/cpu.cfs_period_us", "100000\n");
  write("cpu/job/cpu.cfs_quota_us", "50000\n");
  write("cpu/job/cpu.cfs_period_us", "100000\n");
  EXPECT_THAT(os::cgroupCpus("5:memory:/x\n4:cpu,cpuacct:/job\n", folder),
              Optional(1));
  EXPECT_EQ(os::cgroupCpus("4:cpu,cpuacct:/\n3:cpuset:/job\n", folder),
            std::nullopt);
}

TEST_F(OS, AWriteThatFailsHalfWayLeavesTheOldFile) {
  std::string file = write("out", "old");
  auto writeTooMuch = [&] {
    os::reportWriteFailuresAsErrors();
    rlimit limit = {1000, 1000};
    setrlimit(RLIMIT_FSIZE, &limit);
    std::fputs(
        errorOf(os::writeFileAtomically(file, std::string(5000, 'x'))).c_str(),
        stderr);
    std::_Exit(0);
  };
  EXPECT_EXIT(writeTooMuch(), ::testing::ExitedWithCode(0),
              "cannot write '.*/out': File too large");
  EXPECT_EQ(contentsOf(file), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
}

TEST_F(OS, AWriteKeepsLinksAndPermissions) {
  std::string file = write("out", "old");
  fs::permissions(file, fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("out", path("link"));
  ASSERT_TRUE(os::writeFileAtomically(path("link"), "new"));
  EXPECT_TRUE(fs::is_symlink(path("link")));
  EXPECT_EQ(contentsOf(file), "new");
  EXPECT_EQ(fs::status(file).permissions() & fs::perms::others_all,
            fs::perms::none);
}

TEST_F(OS, MessagesGoBothWays) {
  std::unique_ptr<os::Process> echo = shell("exec cat <&3 >&3");
  for (const std::string &sent : {std::string(), std::string(50'000, '\0')}) {
    std::string received = "stale";
    ASSERT_EQ(echo->channel().send(sent, 30), Outcome::Done);
    ASSERT_EQ(echo->channel().receive(received, 30), Outcome::Done);
    EXPECT_EQ(received, sent);
  }
}

TEST_F(OS, ASilentChildTimesOutAndIsKilled) {
  std::unique_ptr<os::Process> child = shell("exec sleep 100");
  std::string message;
  EXPECT_EQ(child->channel().receive(message, 0.01), Outcome::TimedOut);
  EXPECT_EQ(child->channel().send(std::string(8 << 20, 'x'), 0.01),
            Outcome::TimedOut);
  EXPECT_EQ(child->wait(0.01), std::nullopt);
  child->kill();
  EXPECT_THAT(child->wait(0), Optional(HasSubstr("signal 9")));
}

TEST_F(OS, AChildThatEndsClosesItsChannel) {
  std::unique_ptr<os::Process> child = shell("exit 3");
  std::string message;
  EXPECT_EQ(child->channel().receive(message, 30), Outcome::Closed);
  EXPECT_THAT(child->wait(30), Optional(std::string("exit status 3")));
  EXPECT_EQ(child->channel().send("late", 30), Outcome::Closed);
  EXPECT_THAT(errorOf(os::Process::spawn(path("absent"))),
              HasSubstr("cannot start"));
}

TEST_F(OS, AChildDiesWithItsParent) {
  std::unique_ptr<os::Process> child;
  std::thread([&] {
    child = shell("exec cat <&3 >&3");
    std::string message;
    ASSERT_EQ(child->channel().send("up", 30), Outcome::Done);
    ASSERT_EQ(child->channel().receive(message, 30), Outcome::Done);
  }).join();
  EXPECT_THAT(child->wait(30), Optional(HasSubstr("signal 9")));
}

TEST_F(OS, FindsItsOwnBinary) {
  EXPECT_EQ(fs::path(os::currentBinaryPath()).filename(), "luminal-unit-tests");
}

} // namespace
} // namespace luminal::runtime::testing
