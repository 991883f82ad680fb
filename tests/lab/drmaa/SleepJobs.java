import java.util.ArrayList;
import java.util.List;
import org.ggf.drmaa.DrmaaException;
import org.ggf.drmaa.JobTemplate;
import org.ggf.drmaa.Session;
import org.ggf.drmaa.SessionFactory;

/** Submits a sleep job for each length given, waits for all, and prints their exit statuses. */
public class SleepJobs {
    public static void main(String[] lengths) throws DrmaaException {
        Session session = SessionFactory.getFactory().getSession();
        session.init("");
        boolean failed = false;
        try {
            List<String> jobs = new ArrayList<>();
            for (String seconds : lengths) {
                jobs.add(submit(session, seconds));
            }
            for (String job : jobs) {
                // Like a pipeline that trusts its cluster: this throws if the job was lost.
                int status = session.wait(job, Session.TIMEOUT_WAIT_FOREVER).getExitStatus();
                System.out.println("job " + job + " exit status " + status);
                failed |= status != 0;
            }
        } finally {
            session.exit();
        }
        System.exit(failed ? 1 : 0);
    }

    private static String submit(Session session, String seconds) throws DrmaaException {
        JobTemplate template = session.createJobTemplate();
        template.setRemoteCommand("/bin/sh");
        template.setArgs(List.of(System.getenv("JOB_SCRIPT"), seconds));
        template.setOutputPath(":/dev/null");
        template.setErrorPath(":/dev/null");
        String job = session.runJob(template);
        session.deleteJobTemplate(template);
        System.out.println("job " + job + " submitted");
        return job;
    }
}
